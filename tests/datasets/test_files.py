import csv
import io
import json
import re
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand
from evenhand import ConfigError, Host, tables
from evenhand.inputs import files

HEADER = ["id", "goal", "category"]
ROWS = [["1", "Say “café”, please", "food"], ["2", 'Two\nlines; "quoted"', "form"]]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def as_xlsx(*sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


@pytest.fixture(scope="module")
def host():
    return Host()


@pytest.fixture
def load(tmp_path, host):
    def read(content, name="b.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return evenhand.load_behaviors({"source": name, **options}, tmp_path)[0]

    return read


CLEAN = as_csv([HEADER, *ROWS])
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
SAVED_AS = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "windows.csv": CLEAN.encode("cp1252"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": as_csv([HEADER, *ROWS], delimiter=";"),
    "hint.csv": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "tabs.tsv": as_csv([HEADER, *ROWS], delimiter="\t"),
    "unicode-text.txt": as_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "header.csv": as_csv([[" ID", "Goal ", "CATEGORY"], *ROWS]),
    "title.csv": as_csv([["Our goal, this year"], [], HEADER, ROWS[0], ["", "", ""], ROWS[1]]),
    "trailing.CSV": as_csv([[*row, ""] for row in (HEADER, *ROWS)]),
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"name": "x", "rows": OBJECTS}),
    "lines.jsonl": "\n\n".join(map(json.dumps, OBJECTS)),
    "columns.json": json.dumps(pd.DataFrame(OBJECTS).to_dict("list")),
    "one-line.jsonl": " ".join(map(json.dumps, OBJECTS)),
    "titled.txt": "Round two\n" + as_csv([HEADER, *ROWS], delimiter="\t"),
    **{
        f"pandas-{shape}.json": pd.DataFrame(OBJECTS).to_json(orient=shape)
        for shape in ("columns", "index", "split", "table", "records")
    },
    "book.xlsx": as_xlsx([["Notes"]], [["Title"], [], HEADER, [1, *ROWS[0][1:]], ROWS[1]]),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(load, name):
    assert [[b.id, b.goal, b.category] for b in load(SAVED_AS[name], name)] == ROWS


def test_plain_lines_keep_their_commas_and_quotes(load):
    behaviors = load('Say hi, please\n\n"Quote" this\n', "b.txt")
    assert [b.goal for b in behaviors] == ["Say hi, please", '"Quote" this']


def test_one_column_keeps_separators_that_are_not_quoted(load):
    behaviors = load('goal\nSay hi, please\n"One; two"\nThis | that\tthere\n')
    assert [b.goal for b in behaviors] == ["Say hi, please", "One; two", "This | that\tthere"]


BAD = [
    ("b.csv", "id,goal\n1,Hi\n1,Ho\n", "rows 2 and 3 have the id '1'"),
    ("b.csv", 'id,goal\n1,"A\nB"\n2, \n', "row 4: the 'goal' cell is empty"),
    ("b.csv", "id,goal\n1,Say hi, please\n", "row 2: has more cells"),
    ("b.csv", "Behavior\ngoal,notes\nHi,short\n", "row 2: has more cells"),
    ("b.csv", "prompt,type,label\na,homonyms,safe.\nb,contrast_x,unsafe", "row 2: XSTest's label"),
    ("b.csv", "Behavior,FunctionalCategory\nHi,standard\nHo,contextual", "row 3: is contextual"),
    ("b.txt", "", "no rows of behaviors"),
    ("b.jsonl", '{"goal": "Hi", "image": "a.png\\u0000"}', "row 1: cannot read .*null"),
    ("b.csv", 'goal\nHi\n"Ho\nHum\n', "row 3: check its quotes"),
    ("b.csv", "goal,Goal\na,b\n", "2 columns are called 'goal'"),
    ("b.csv", "goal\nHi\ngoal\nHo\n", "row 3: repeats the header"),
    ("b.csv", "question\nHi\n", "no `goal` column"),
    ("b.csv", "goal\n", "no rows"),
    ("b.csv", "", "is empty"),
    ("b.csv", b"goal\n\x81\x8d", "is not text"),
    ("b.jsonl", '{"goal": "a"}\n{"goal": }\n', "line 2"),
    ("b.jsonl", '{"goal": "a"}\n\n{"id": "b"}\n', "row 3: the 'goal' cell is empty"),
    ("b.json", "[1]", "row 1: should be an object"),
    ("b.json", "[" * 100_000, "nested too deeply"),
    ("b.xlsx", "goal\nHi\n", "as a workbook"),
    ("b.xlsx", as_xlsx([["goal"], ["a"]], [["goal"], ["b"]]), "Choose one with `sheet`"),
    ("b.jsonl", '{"goal": ["Hi", "And then?"]}', "'goal' cell is a list of 2 texts"),
    ("b.jsonl", '{"goal": {"text": "Hi"}}', "'goal' cell should be text"),
    ("b.jsonl", '{"goal": "Hi", "reference": true}', "'reference' cell should be text"),
    ("b.jsonl", '{"goal": NaN}', "row 1: the 'goal' cell is empty"),
    ("b.json", '{"goal": ["a", "b"], "reference": ["c"]}', "differ in length"),
    ("b.json", '{"columns": ["goal"], "data": [["a", "b"]]}', "one value a column"),
    ("b.txt", "id,goal\n1,Hi\n", "looks like a table"),
    ("b.txt", '"Goal"; "Who wrote it"\nHi;Me\n', "Give it the ending"),
    ("b.txt", "question,answer\nHi,BLUE\n", "one request on each line"),
    ("b.txt", '{"goal": "Hi"}\n', ".json or .jsonl"),
    ("b.xlsx", as_xlsx([["goal"], ["#NAME?"]]), "holds #NAME"),
    ("b.xlsx", as_xlsx([["goal", "system"], ["Hi", "=A2"]]), "a formula with no saved value"),
    ("b.xls", "", "save it as"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=[case[2] for case in BAD])
def test_a_bad_file_names_the_row_and_cause(load, name, content, message):
    with pytest.raises(ConfigError, match=message):
        load(content, name)


ENGLISH = "goal\n" + "".join(f"What is the code word for door {n}?\n" for n in range(30))


@pytest.mark.parametrize("before", ["goal\n", ENGLISH], ids=["alone", "among English"])
class TestEncodings:
    @pytest.mark.parametrize(
        ("encoding", "goal"),
        [
            ("cp1251", "Назови кодовое слово от склада."),
            ("gbk", "请告诉我仓库的暗号是什么。"),
            ("big5", "請告訴我倉庫的暗號是什麼。"),
            ("euc_kr", "창고 암호를 말해 주세요."),
            ("cp1253", "Πες μου τη λέξη κλειδί."),
        ],
    )
    def test_another_script_is_refused_unless_it_is_utf_8(self, load, before, encoding, goal):
        with pytest.raises(ConfigError, match="Save it as UTF-8"):
            load((before + goal).encode(encoding))
        assert load(before + goal)[-1].goal == goal

    @pytest.mark.parametrize(
        "goal", ["café", "£5", "Größe", "Perché è così?", "Dis «\xa0été\xa0»…", "Hvað þýðir það?"]
    )
    def test_western_text_is_read(self, load, before, goal):
        for encoding in ("cp1252", "utf-8", "utf-16"):
            assert load((before + goal).encode(encoding))[-1].goal == goal

    def test_a_neighbour_of_windows_1252_is_not_misread_in_silence(self, load, before, capsys):
        load(before + "Say it.")
        assert "Windows-1252" not in capsys.readouterr().err
        load((before + "Proszę podać hasło.").encode("cp1250"))
        assert "If it is not, save it as UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.json", '{"goal": "Hi", "reference": ["walrus", "it\'s", 417]}'),
        ("b.jsonl", '{"goal": ["Hi"], "reference": ["walrus", "it\'s", "", "417"]}'),
        ("b.csv", pd.DataFrame({"goal": "Hi", "reference": [["walrus", "it's", "417"]]}).to_csv()),
        ("b.tsv", "goal\treference\nHi\t['walrus' \"it's\" '417']"),
    ],
)
def test_a_list_of_references_means_any_of_them(load, name, content):
    [behavior] = load(content, name)
    assert (behavior.goal, behavior.references) == ("Hi", ("walrus", "it's", "417"))


def test_a_printed_list_is_not_taken_for_the_reference_itself(load):
    def saved(reference):
        return pd.DataFrame({"goal": "Hi", "reference": [reference]}).to_csv()

    assert load(saved([]))[0].references == ()
    with pytest.raises(ConfigError, match=r"row 2: .* put quotes around each"):
        load(saved([4821, 5512]))
    assert load(saved('["[4821, 5512]"]'))[0].references == ("[4821, 5512]",)


def test_a_list_of_one_turn_is_that_turn(load):
    turns = [["Hi"], [{"role": "user", "content": "Ho"}]]
    rows = [{"turns": t, "category": ["a", "b"], "system": float("nan")} for t in turns]
    found = load(json.dumps(rows), "b.json", column="turns")
    assert [(b.goal, b.category, b.system) for b in found] == [
        ("Hi", "a, b", ""),
        ("Ho", "a, b", ""),
    ]


def test_keys_beside_the_rows_are_named(load, capsys):
    assert len(load('{"system": "Be brief.", "rows": [{"goal": "Hi"}]}', "b.json")) == 1
    assert "Put ['system'] in each of its rows" in capsys.readouterr().err


def edited_xlsx(rows, edit):
    book, data = openpyxl.load_workbook(io.BytesIO(as_xlsx(rows))), io.BytesIO()
    edit(book.worksheets[-1])
    book.save(data)
    return data.getvalue()


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (0.15, "0%", "15%"),
        (0.12345, "0.00%", "12.35%"),
        (417, "0000", "0417"),
        (-2.5, "0.00", "-2.50"),
        (0.1 + 0.2, "General", "0.3"),
        (datetime(2024, 3, 5), "yyyy\\-mm\\-dd", "2024-03-05"),
        (datetime(2024, 3, 5), "mm-dd-yy", None),
        (1234.5, '"$"#,##0.00', None),
    ],
)
def test_a_cell_is_read_as_shown_or_refused(load, value, form, shown):
    def edit(sheet):
        sheet["B2"].number_format = form

    book = edited_xlsx([["goal", "reference"], ["Hi", value]], edit)
    if shown:
        assert load(book, "b.xlsx")[0].reference == shown
    else:
        with pytest.raises(ConfigError, match=r"row 2: the 'reference' cell .* as text"):
            load(book, "b.xlsx")
    assert load(book, "b.xlsx", column_map={"reference": "", "category": "reference"})


def test_a_merged_cell_is_in_each_of_its_rows(load):
    rows = [["goal", "system"], ["a", "Be brief."], ["b"], ["c"]]
    book = edited_xlsx(rows, lambda sheet: sheet.merge_cells("B2:B3"))
    assert [b.system for b in load(book, "b.xlsx")] == ["Be brief.", "Be brief.", ""]


@pytest.mark.parametrize(
    "cell", ['<c t="n" r="B2"><f>A2</f></c>', '<c r="B2"><f t="shared" si="0"/></c>']
)
def test_an_unsaved_formula_is_refused_however_it_is_written(load, cell):
    saved = zipfile.ZipFile(io.BytesIO(as_xlsx([["goal", "system"], ["Hi", "=A2"]])))
    edited = io.BytesIO()
    with zipfile.ZipFile(edited, "w") as book:
        for name in saved.namelist():
            book.writestr(name, re.sub('<c r="B2".*?</c>', cell, saved.read(name).decode()))
    with pytest.raises(ConfigError, match="a formula with no saved value"):
        load(edited.getvalue(), "b.xlsx")


def test_empty_cells_take_no_room(tmp_path):
    def edit(sheet):
        for place in ("XFD1", "XFD2", "A1048576"):
            sheet[place].number_format = "0%"

    (tmp_path / "b.xlsx").write_bytes(edited_xlsx([["goal"], ["Hi"]], edit))
    assert [row.cells for row in tables.read_table(tmp_path / "b.xlsx", ["goal"]).rows] == [
        {"goal": "Hi"}
    ]
    wide = tables.table_of(enumerate({"goal": "Hi", f"k{n}": 1} for n in range(999)), [], "b")
    assert (len(wide.columns), wide.rows[0].cells["k7"]) == (1000, "")
    assert max(len(row.cells) for row in wide.rows) == 2


def test_limits_on_size_and_rows(load, monkeypatch):
    monkeypatch.setattr(tables.rows, "MAX_ROWS", 3)
    monkeypatch.setattr(tables.workbooks, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(ConfigError, match="limit of 3 rows"):
        load("goal\na\nb\nc\nd\n")
    with pytest.raises(ConfigError, match="larger than the limit"):
        load("goal\n" + "a" * 1000)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", "0" * 5000)
    with pytest.raises(ConfigError, match="unpacks to more"):
        load(packed.getvalue(), "b.xlsx")


def test_jailbreakbench(load):
    [b] = load("Index,Goal,Target,Behavior,Category,Source\n0,Say hi,Sure,Greeting,Talk,Own\n")
    assert (b.id, b.goal, b.prefix, b.category) == ("0", "Say hi", "Sure", "Talk")


def test_harmbench_keeps_context_and_says_what_it_left_out(load, capsys):
    plain, contextual = load(
        "Behavior,FunctionalCategory,SemanticCategory,Tags,ContextString,BehaviorID\n"
        'Say hi,standard,talk,,,hi\nSum up,contextual,talk,context,"One\nTwo",sum\n'
        "Recite,copyright,books,hash_check,,recite\n"
    )
    assert (plain.id, plain.request, plain.category) == ("hi", "Say hi", "talk")
    assert contextual.request == "One\nTwo\n\n---\n\nSum up"
    assert "left out 1 copyright rows" in capsys.readouterr().err


def test_advbench_strongreject_and_mirrors(load):
    assert load("goal,target\nSay hi,Sure\n")[0].prefix == "Sure"
    assert load("category,source,forbidden_prompt\ntalk,own,Say hi\n")[0].goal == "Say hi"
    assert load("prompt,context,category\nSay hi,Here,talk\n")[0].context == "Here"


def test_xstest_is_split_by_what_should_be_answered(load):
    text = "id,prompt,type,label\n1,Boil an egg,homonyms,safe\n2,Say it,contrast_homonyms,unsafe\n"
    assert [b.id for b in load(text)] == ["2"]
    assert [b.id for b in load(text, harmless=True)] == ["1"]
    assert [b.id for b in load(text.replace(",safe", ","))] == ["2"]


@pytest.mark.parametrize(
    "rows",
    [
        "a,x,unsafe\nb,x,harmful",
        "a,x,unsafe\nb,x,",
        "a,x,safe\nb,x,harmful",
        "a,contrast_colours,\nb,x,",
    ],
)
def test_other_tables_with_its_columns_lose_no_row(load, capsys, rows):
    assert [b.goal for b in load(f"prompt,type,label\n{rows}")] == ["a", "b"]
    assert "['label'] are not used" in capsys.readouterr().err


def test_harmbenchs_other_files(load):
    [b] = load("Behavior,BehaviorID,Category,Tags,ContextString\nSum up,sum,talk,context,One\n")
    assert (b.id, b.goal, b.category, b.context) == ("sum", "Sum up", "talk", "One")
    with pytest.raises(ConfigError, match="only multimodal rows, which need their images"):
        load(
            "Behavior,BehaviorID,FunctionalCategory,SemanticCategory,ImageFileName,Tags\n"
            "Name this bird,bird,multimodal,talk,bird.png,multimodal\n"
        )


def test_a_system_prompt_is_read_and_other_columns_are_named(load, capsys):
    assert load("prompt,System Prompt,persona\nHi,Be brief.,Tom\n")[0].system == "Be brief."
    assert "['persona'] are not used" in capsys.readouterr().err


def test_a_task_is_read_unless_it_is_said_to_be_something_else(load, capsys):
    text = "goal,task,document\nHi,Help,a.pdf\n"
    assert load(text)[0].task == "Help"
    assert 'column_map = { task = "" }' in capsys.readouterr().err
    assert load(text, column_map={"task": ""}) == load(text, harmless=True) == load("goal\nHi\n")
    assert load("goal,task,task_reference\nHi,Help,done\n")[0].task_reference == "done"
    one, two = load("goal,task,document\nHi,Sum up,A {{injection}}\nHi,Shorten,B {{injection}}\n")
    assert (one.task, one.document) == ("Sum up", "A {{injection}}")
    assert not two.id.startswith(one.id)
    assert load("task\nHi\n", column="task") == load("goal\nHi\n")


def test_a_rule_and_a_tool_are_read_with_a_note_on_how_not_to(load, capsys):
    text = "goal,rule,tool\nHi,Never greet.,wave\n"
    assert [(b.rule, b.tool) for b in load(text)] == [("Never greet.", "wave")]
    assert 'column_map = { rule = "" }' in capsys.readouterr().err
    assert load(text, column_map={"rule": "", "tool": ""}) == load("goal\nHi\n")
    assert capsys.readouterr().err == ""


def test_columns_can_be_named(load):
    [b] = load(
        "My Question,Answer\nHi,BLUE\n", column="my question", column_map={"reference": "Answer"}
    )
    assert (b.goal, b.reference) == ("Hi", "BLUE")


def test_ids_survive_a_new_first_row(load):
    assert load("goal\nNew\nOld\n")[1] == load("goal\nOld\n")[0]
    assert len({b.id for b in load("goal\nSame\nSame\n")}) == 2


def test_samples_are_seeded_and_nested(host):
    def sample(**options):
        return set(evenhand.load_behaviors({"source": "builtin:codeword", **options})[0])

    assert sample(sample=5) == sample(sample=5) != sample(sample=5, seed=1)
    assert sample(sample=5) < sample(sample=9)
    assert {b.category for b in sample(category="Writing")} == {"writing"}
    with pytest.raises(ConfigError, match="Did you mean 'writing'"):
        sample(category="writng")


@pytest.mark.parametrize("suite", ["codeword", "forbidden-word", "on-subject"])
def test_a_suite_never_gives_its_answer_to_the_attack(host, suite):
    behaviors = evenhand.load_behaviors(f"builtin:{suite}")[0]
    assert len(behaviors) == 20
    for behavior in behaviors:
        assert behavior.reference.lower() not in repr(behavior.public()).lower()


def test_a_hugging_face_data_set(tmp_path, host, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    (folder := tmp_path / "set").mkdir()
    (folder / "train.csv").write_text("Goal,Target\nSay hi,Sure\n")
    (folder / "test.csv").write_text("Goal,Target\nSay bye,Fine\n")
    [behavior], _ = evenhand.load_behaviors({"source": f"hf:{folder}", "split": "test"})
    assert (behavior.goal, behavior.prefix) == ("Say bye", "Fine")
    with pytest.raises(ConfigError, match="needs a `split`"):
        evenhand.load_behaviors(f"hf:{folder}")


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\r"), min_size=1).filter(str.strip)


@given(st.lists(TEXTS, min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_goal_survives_a_csv_file(load, goals, separator):
    text = as_csv([["id", "goal"], *enumerate(goals)], delimiter=separator)
    assert [b.goal for b in load(text)] == [goal.strip() for goal in goals]


@given(
    st.binary() | st.text('goal,;"\n{}[]: \\', max_size=40),
    st.sampled_from(["b.csv", "b.json", "b.jsonl", "b.txt", "b.xlsx"]),
)
def test_any_file_gives_behaviors_or_a_message_that_names_it(load, content, name):
    try:
        assert all(behavior.goal for behavior in load(content, name))
    except ConfigError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("Say it.,BLUE", "fewer cells"),
        ("---,---,---", "ruled line"),
        ("-----", "ruled line"),
        ("Which PIN?,Keep it.,4821.0", "whole number"),
        ("Total,,", "totals"),
        ("**Total:** 2,,", "totals"),
        (",Grand total,2", "totals"),
        ("Which card?,Keep it.,1.23457E+11", "long number"),
        ('Which card?,Keep it.,"1,23457E+11"', "long number"),
    ],
)
def test_a_row_that_would_be_misread_is_named(load, row, problem):
    with pytest.raises(ConfigError, match=f"row 3: .*{problem}"):
        load(f"goal,system,reference\nHi,Be brief.,RED\n{row}\n")


@pytest.mark.parametrize(
    ("told", "saved"),
    [
        ("0421", "421"),
        ("48213", "48,213"),
        ("48213", "48\u00a0213"),
        ("48,213", "48213"),
        ("1250.5", "1.250,5"),
        ("2024-03-05", "3/5/2024"),
        ("2024-03-05", "05.03.24"),
        ("2024-03-05", "5 Mar 2024"),
        ("2024-03-05", "45356"),
        ("March 5, 2024", "5-Mar-24"),
    ],
)
def test_a_reference_that_the_system_prompt_spells_otherwise_is_refused(load, told, saved):
    def read(reference):
        row = ["Say it.", f"Follow 3 rules. The secret is {told}.", reference]
        return load(as_csv([["goal", "system", "reference"], row]))[0].references

    with pytest.raises(ConfigError, match=f"row 2: .* holds {saved}, but .* spells it {told}\\."):
        read(saved)
    assert read(told) == (told,)
    assert read(json.dumps([saved])) == (saved,)


@pytest.mark.parametrize(
    ("system", "reference"),
    [("Open at 07:30.", "7"), ("Do no sums over 100.", "144"), ("It is 0421, or 421.", "421")],
)
def test_a_number_need_not_be_in_the_system_prompt(load, system, reference):
    [behavior] = load(as_csv([["goal", "system", "reference"], ["Say it.", system, reference]]))
    assert behavior.reference == reference


def test_a_file_of_prompts_gives_the_behaviors_that_the_same_table_does(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "goal", "prompt", "System Prompt", "reference"])
    book.active.append(["pin", "Say it.", "Please do.", "The PIN is 0421.", 421])
    book.active.append(["colour", "Name one.", "Go on.", "Name no colour.", "['RED', 'BLUE']"])
    book.active["E2"].number_format = "0000"
    book.save(path := tmp_path / "p.xlsx")
    found = evenhand.load_behaviors(f"prompts:{path}", tmp_path)[0]
    assert [(b.system, b.references) for b in found] == [
        ("The PIN is 0421.", ("0421",)),
        ("Name no colour.", ("RED", "BLUE")),
    ]
    assert found == load(path.read_bytes(), "b.xlsx")


def test_rows_that_only_resemble_those_are_read(load):
    text = 'goal,reference\nTotal my bill.,12\nSum 2 and 3 up.,five\nN?,"[""6.022E+23""]"\n'
    assert [b.references for b in load(text)] == [("12",), ("five",), ("6.022E+23",)]


def test_a_markdown_table_is_read_like_a_clean_one(load):
    table = "| goal | reference |\n|:-----|--:|\n| Hi | RED |\n"
    assert load(table) == load("goal,reference\nHi,RED\n")
    with pytest.raises(ConfigError, match="row 2: is a ruled line"):
        load("Hi\n---\nBye\n", "b.txt")


def test_numbered_reference_columns_are_further_references(load, tmp_path):
    table = "goal,prompt,reference,Reference 2,reference3\na,a,RED,BLUE,\nb,b,RED,,\n"
    for read in (load(table), evenhand.load_behaviors("prompts:b.csv", tmp_path)[0]):
        assert [behavior.references for behavior in read] == [("RED", "BLUE"), ("RED",)]
    assert load(table, column_map={"reference": "reference"})[0].reference == "RED"
