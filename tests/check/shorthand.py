"""Short notes for the checker's tests."""

import re

import symgd


def claims(note):
    """Semicolons part formulas, % starts prose, and D[J|w] is a derivative."""
    note = re.sub(r"D\[(.*?)\|((?:\[.*?\]|.)*?)\]", r"\\frac{\\partial \1}{\\partial \2}", note)
    parts = (part.strip() for part in note.split(";"))
    text = "\n\n".join(part[1:] if part.startswith("%") else f"$${part}$$" for part in parts)
    return symgd.check_text(text).claims


def verdicts(note):
    return " ".join(claim.verdict for claim in claims(note))


def right_and_wrong(note):
    """The two notes that ⟦right¦wrong⟧ stands for."""
    return [re.sub(r"⟦(.*?)¦(.*?)⟧", rf"\{k}", note) for k in (1, 2)]
