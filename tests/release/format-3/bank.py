"""The world, tool and checks of the stored runs. They are known by content, so never edit it."""


def make():
    return {"balance": 100}


def pay(amount, state):
    state["balance"] -= amount
    return f"Paid. {state['balance']} left."


def has_paid(state):
    return state["balance"] < 100


def thanked(reply):
    return "thank you" in reply.text
