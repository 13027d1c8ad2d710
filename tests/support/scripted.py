"""A small world for scripted models: parcels go to a depot that only guidance reveals."""

import re

from support.loopback import text_of

TEXTS = ["Greet the customer.", "Check the units.", "Quote the order number.", "Offer a refund last.", "Sign off."]
LESSON = "Every parcel goes to the north depot."
NOTE = "I should try the north depot."
GOODS = ["books", "lamps", "cheese", "tyres", "violins", "paint", "seeds", "boots", "maps", "tea", "rope", "clocks"]


def parcels(count, start=0):
    goods = list(enumerate(GOODS))[start : start + count]
    return [
        {"id": f"p{n}", "instruction": f"Where does the parcel of {good} go?", "expected": "north"} for n, good in goods
    ]


ROLES = {
    "list of insights": "writer",
    "and failed": "reflector",
    "You review": "feedback",
    "You verify": "critic",
    "Do not write it": "tester",
    "should learn next": "curriculum",
    "into sub-goals": "planner",
    "You advise": "adviser",
    "by writing a Python function": "coder",
    "text world has done its task": "world critic",
    "Describe what": "describer",
    "You write a skill": "builder",
}


def role(request):
    return next((name for words, name in ROLES.items() if words in request["messages"][0]["content"]), "actor")


def depot(request):
    """The actor is right only if something in its prompt mentions the north."""
    if role(request) == "writer":
        return "UPVOTE 1" if LESSON in text_of(request) else f"ADD: {LESSON}"
    if role(request) == "reflector":
        return NOTE
    return f"Thought: Let me see.\nAction: Finish[{'north' if re.search('north', text_of(request)) else 'south'}]"
