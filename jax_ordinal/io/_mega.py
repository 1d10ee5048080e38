"""MEGA distance files: commands, a #name line for each item, then a triangle."""

import re

from jax_ordinal.io._nexus import COMMENT
from jax_ordinal.io._numbers import NumberStyle
from jax_ordinal.io._square import Square, from_words


def read_mega(text: str, style: NumberStyle) -> Square:
    # An export splits a wide triangle into blocks, where only comments number the rows.
    text = re.sub(COMMENT, " ", re.sub(r"(?m)^ *\[ *(\d+) *\](?!\s*#)", r"@\1 ", text))
    command = "".join(re.findall(r"(?i)!format[^;]*", text)).lower()
    settings = dict(re.findall(r"(\w+)\s*=\s*(\S+)", command))
    if (kind := settings.get("datatype", "distance")) != "distance":
        raise ValueError(f"this MEGA file holds {kind} data; compute distances and export those")
    *parts, body = re.split(r"(?m)^[ \t]*#(.*)", re.sub(r"(?m)^ *![^;]*;", "", text.lstrip()[1:]))
    labels = [re.sub(r"_?\{.*\}", "", name).strip() for name in parts[1::2]]  # less its {group}
    first, *runs = re.split(r"@(\d+)", body)
    rows = sorted(zip(map(int, runs[::2]), runs[1::2], strict=True), key=lambda run: run[0])
    body = "\n".join([first, *(values for _, values in rows)]).strip()
    seen = "lower" if len(body.partition("\n")[0].split()) == 1 else "upper"
    side = "lower" if settings.get("dataformat", seen).startswith("lower") else "upper"
    words = ["?" if word == settings.get("missing") else word for word in body.split()]
    return from_words(labels, words, f"{side} triangle", style)
