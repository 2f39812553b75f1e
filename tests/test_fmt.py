"""The formatter, the highlighter and the editors' grammar."""

import json
import re
from contextlib import suppress

import pytest
from conftest import ROOT, problems
from hypothesis import given
from hypothesis import strategies as st

import mbdsl
from mbdsl.ir.curves import BUILT_IN
from mbdsl.ir.expression import FUNCTIONS, STUDY_FUNCTIONS
from mbdsl.ir.priors import INPUTS
from mbdsl.syntax import layout
from mbdsl.syntax.highlight import spans
from mbdsl.syntax.layout import formatted
from mbdsl.syntax.tokens import read_lines

EXAMPLES = {path.stem: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("examples/*/*.mbn"))}
HEAD = "likelihood binomial\neffects random\n"
AWKWARD = (
    HEAD
    + """data wide "a # ""b"".csv" {
  study = `my # id`, treatment = t
  n = (n + 1e1) * -2^-.5
}
where not (dose in [
  1, 02.50
]) or class not in ["é  x"]
curve curve(x, top, rate > 0) = top * (1 - exp(-rate * x))
prior tau^2 ~ lognormal(-2, 1)
model model {
  dose curve for a,
    for
  diagnose nodesplit(a@1 vs vs@2)
}
"""
)


@pytest.mark.parametrize("text", [*EXAMPLES.values(), AWKWARD], ids=[*EXAMPLES, "awkward"])
def test_tidy_specs_stay_as_they_are(text):
    assert formatted(text) == text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\n\n\tlink   log \n \n\n\n # a  \nbetter lower", "link log\n\n# a\nbetter lower\n"),
        ("where(a>-1)and f (b ,c)^ 2- - 3", "where (a > -1) and f(b, c)^2 - -3\n"),
        ("model m{ }\ncommon_dose{a @ 1 :2}", "model m {}\ncommon_dose { a@1: 2 }\n"),
        ("model m {\n# a\nfix a=f(g(\n1\n))\n   }", "model m {\n  # a\n  fix a = f(g(\n    1\n  ))\n}\n"),
        ("diagnose ume,\n# a\nloo\nlink log", "diagnose ume,\n  # a\n  loo\nlink log\n"),
        ('data "f" {\nn=a,\nstudy=b\n}', 'data "f" {\n  n     = a,\n  study = b\n}\n'),
        (
            "prior d~f(1)\n# a\nprior tau~f(1)\n\nprior mu  ~f(1)",
            "prior d   ~ f(1)\n# a\nprior tau ~ f(1)\n\nprior mu ~ f(1)\n",
        ),
        (
            "decision d {\nthreshold=1\nx~f()\nthreshold 1,2\noptions=3}",
            "decision d {\n  threshold = 1\n  x         ~ f()\n  threshold 1, 2\n  options = 3 }\n",
        ),
        ("link log#a\nbetter lower #  b", "link log        #a\nbetter lower    #  b\n"),
        ("\ufefflink  log #a\r\nbetter lower\n", "\ufefflink log    #a\r\nbetter lower\r\n"),
        (
            "predict at 50,100,200\nprior d~normal(0,100)",
            "predict at 50, 100, 200\nprior d ~ normal(0, 100)\n",
        ),
        ("", "\n"),
    ],
)
def test_layout(before, after):
    assert formatted(before) == after
    assert formatted(after) == after


def test_nesting_deeper_than_the_stack():
    text = "where " + "(" * 3000 + "a" + ")" * 3000 + "\n"
    assert formatted(text) == text


def test_a_syntax_error_has_its_usual_message():
    text = "lnik log\nprior d = 1\n"
    assert problems(lambda: formatted(text, "a.mbn")) == problems(lambda: mbdsl.parse(text, "a.mbn"))
    assert spans(text) == [("", text)]


def test_a_change_of_meaning_is_refused(monkeypatch):
    monkeypatch.setattr(layout, "BEFORE_COMMENT", " + 1 ")
    assert "would change" in problems(lambda: formatted("where a # b"))


def meaning(text):
    with suppress(mbdsl.InputError):
        return mbdsl.parse(text)


@pytest.mark.parametrize(
    "place",
    [
        "predict at %s",
        "decision d {\noptions a,b\ncost=1\nbenefit=1\nthreshold %s}",
        "decision d {\noptions a\nx=min(%s)}",
    ],
)
@pytest.mark.parametrize(
    "numbers",
    ["30,000", "1,000", "1,500", "20,500", "1,200,300", "2000,300", "1.5,100", "1 ,500", "2,1e-1,050"],
)
def test_doubtful_thousands_stay_doubtful(place, numbers):
    text = HEAD + "dose emax\n" + place % numbers
    assert meaning(text.replace(",0", ",9").replace(",", ", "))
    assert meaning(formatted(text)) == meaning(text)


@st.composite
def noisy(draw, comments):
    """A spec, and the same with other white space."""
    text, random = (
        draw(st.sampled_from([AWKWARD, *EXAMPLES.values()])),
        draw(st.randoms(use_true_random=True)),
    )
    remark = "#" + draw(st.text(st.characters(exclude_characters="\r\n"), max_size=8))
    noise = ""
    for line in read_lines(text, "")[:-1]:
        for piece in line.pieces:
            noise += random.choice([" ", "\t", "   ", "\xa0", piece.space]) + piece.text
            if comments and piece.text in "([," and random.random() < 0.2:
                noise += random.choice(["", remark]) + "\n"
        noise += random.choice(["", "  "]) + line.comment
        noise += random.choice(["", " ", remark, f"\n{remark}", "\n\n"] if comments else ["", " "]) + "\n"
    return text, noise.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


def remarks(text):
    return [piece.rstrip() for kind, piece in spans(text) if kind == "comment"]


@given(noisy(comments=False))
def test_spacing_is_forgotten(specs):
    text, noise = specs
    assert formatted(noise) == (text.replace("\n", "\r\n") if "\r" in noise else text)


@pytest.mark.slow
@given(noisy(comments=True))
def test_comments_and_line_breaks_change_nothing(specs):
    text, noise = specs
    tidy = formatted(noise)
    assert mbdsl.parse(tidy) == mbdsl.parse(text)
    assert remarks(tidy) == remarks(noise)
    assert formatted(tidy) == tidy
    assert "".join(piece for _, piece in spans(noise)) == noise


def test_words_are_coloured_by_their_place():
    text = '\ufeffmodel dose extends model { where dose > log(2) or `a` in ["#"] } # b\r\n'
    assert "".join(piece for _, piece in spans(text)) == text
    assert [f"{kind} {piece}" for kind, piece in spans(text) if kind] == [
        *("keyword model", "name dose", "keyword extends", "keyword where", "operator >", "function log"),
        *("number 2", "keyword or", "keyword in", 'string "#"', "comment # b"),
    ]


def test_the_editors_grammar_has_every_word():
    folder = ROOT / "grammar"
    [grammar] = json.loads((folder / "package.json").read_text())["contributes"]["grammars"]
    patterns = " ".join(
        rule["match"] for rule in json.loads((folder / grammar["path"]).read_text())["patterns"]
    )
    keywords = {
        stem + ending
        for stem, endings in re.findall(
            r'(?m)^[A-Z_.\d]+: [/"]([a-z_]+)(?:\(([a-z|]+)\))?', (folder / "mbn.lark").read_text()
        )
        for ending in endings.split("|")
    }
    assert {"model", "centered", "not", "threshold"} < keywords
    wanted = {*keywords, *BUILT_IN, *INPUTS, *FUNCTIONS, *STUDY_FUNCTIONS, "effect", "response"}
    assert not wanted - set(re.findall(r"\w+", re.sub(r"\\.", " ", patterns)))
