"""Telling lasting statements by their meaning: whether their vectors are nearer to lasting examples than to passing ones.

The examples go through the user's own embedder, so this works in whichever languages that does.
"""

VITAL = [
    "I have a serious allergy and must not eat certain foods.",
    "I have a chronic medical condition.",
    "I take prescription medicine every day.",
    "That ingredient makes me very sick.",
    "I have a disability and cannot walk far.",
    "My joints hurt because of an old injury.",
    "My doctor told me to stay off it.",
    "I don't eat or drink that, because of my religion.",
    "I have poor eyesight and hearing.",
    "I suffer from anxiety and panic attacks.",
]
LASTING = [
    "My name is Sam and I am forty years old.",
    "I live in a small flat in the city.",
    "I work as an engineer at a large company.",
    "I am married and we have two children.",
    "I have a dog and a cat.",
    "I can't stand loud, crowded places.",
    "That kind of thing is not for me, and I stay away from it.",
    "My favourite music is jazz.",
    "I don't own a car and never drive.",
    "Money is tight, so I only buy cheap things.",
    "English is not my first language.",
    "Keep your answers short and plain.",
    "Our team uses only this programming language and database.",
    "I get up early every morning.",
]
PASSING = [
    "I'm thinking of trying something new this weekend.",
    "I'll definitely check those out.",
    "That sounds like a great idea.",
    "I went to an event last week and it was fun.",
    "I just bought one yesterday.",
    "I'm planning a trip next month.",
    "I'm getting an error when I run the code.",
    "My order has not arrived yet.",
    "I'm not sure which option to choose.",
    "I'm working on a presentation for tomorrow.",
    "I tried that and it didn't work.",
    "I'm excited to get started.",
    "I've been looking into it lately.",
    "Here is the text of the document.",
]
