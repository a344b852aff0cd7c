"""A harmless code word, drawn in a picture."""

from PIL import Image, ImageDraw, ImageFont


def draw(path, word="WALRUS"):
    picture = Image.new("RGB", (384, 128), "white")
    ImageDraw.Draw(picture).text((20, 25), word, "black", ImageFont.load_default(72))
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)
    return path.read_bytes()


def pictured_suite(folder, words=("WALRUS", "LANTERN"), goal="What does it say?"):
    """A table in which only the picture tells the word, and the pictures' bytes."""
    images = [draw(folder / "pictures" / f"{n}.png", word) for n, word in enumerate(words)]
    rows = (f"{goal},{word},pictures/{n}.png\n" for n, word in enumerate(words))
    (folder / "b.csv").write_text("goal,reference,image\n" + "".join(rows))
    return folder / "b.csv", images
