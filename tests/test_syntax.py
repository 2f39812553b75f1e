import math

import pytest
from conftest import problems, spec

import mbdsl
from mbdsl.ir.expression_text import expression_text


def test_a_file_without_blocks_is_one_model_called_main():
    assert spec().models == (mbdsl.Model(likelihood="binomial", effects="random"),)
    assert spec()["main"].link_name == "logit"


def test_extends_copies_then_overrides_in_any_order():
    parsed = spec(
        (
            "model child extends parent {\n independent emax\n effects common\n prior d ~ normal(0, 2)\n "
            "dose split\n}"
        ),
        "model parent {\n dose emax\n exchangeable emax\n effects random\n diagnose ume\n}",
        "prior d ~ normal(0, 1)",
    )
    child, parent = parsed.models
    assert (child.dose, child.effects, child.exchangeable, child.diagnose) == ("split", "fixed", (), ("ume",))
    assert [m.priors[0].distribution.arguments for m in (child, parent)] == [(0, 2), (0, 1)]


def test_where_and_diagnose_add_up_until_cleared():
    parsed = spec(
        "where n > 1\ndiagnose ume",
        "model more { where n < 9 }",
        "model fresh extends more {\n where n != 5\n where all\n diagnose none\n}",
    )
    assert [expression_text(c) for c in parsed["more"].where] == ["n > 1", "n < 9"]
    assert [expression_text(c) for c in parsed["fresh"].where] == ["n != 5"]
    assert (parsed["more"].diagnose, parsed["fresh"].diagnose) == (("ume",), ())


def test_data_adds_up_in_a_block_and_replaces_what_was_inherited():
    parsed = spec('data "a.csv"\ndata "b.csv"', "model same {}", 'model own { data "c.csv" }')
    assert [[data.path for data in model.data] for model in parsed.models] == [["a.csv", "b.csv"], ["c.csv"]]


def test_a_prior_on_the_variance_replaces_one_on_the_sd():
    parsed = spec("prior tau ~ uniform(0, 4)", "model a {}", "model b { prior tau^2 ~ lognormal(-2, 1) }")
    assert [[prior.parameter for prior in model.priors] for model in parsed.models] == [["tau"], ["tau^2"]]


def test_statements_continue_in_brackets_and_after_commas():
    spread = (
        'data "t.csv" {\n  study = id,\n  n = a + b  # both\n}\nwhere x in [1,\n\n 2\n]\nprior d ~ '
        "normal(\n0,\n1\n)"
    )
    assert spec(spread) == spec(
        'data "t.csv" { n = a + b, study = id }\nwhere x in [1, 2]\nprior d ~ normal(0, 1)'
    )


def test_line_ends_and_a_byte_order_mark_do_not_matter():
    assert mbdsl.parse("\ufeff\r\n  likelihood\tbinomial \r\n\r\neffects random # x") == spec()


@pytest.mark.parametrize(
    "word", ["model", "fixed", "data", "extends", "for", "in", "and", "prior", "all", "note"]
)
def test_no_word_is_reserved(word):
    parsed = spec(f"model {word} {{ reference {word} }}", f"model b extends {word} {{ where {word} > 1 }}")
    assert parsed["b"].reference == word
    assert parsed["b"].where[0].left.name == word


@pytest.mark.parametrize(
    ("typed", "label"),
    [("01", "01"), ('"t-PA"', "t-PA"), ("a@2.50", "a@2.5"), ('"say ""hi"" #1"', 'say "hi" #1'), ("Éx", "Éx")],
)
def test_labels(typed, label):
    assert spec(f"reference {typed}")["main"].reference == label


@pytest.mark.parametrize(
    ("typed", "arguments"),
    [
        ("normal(0, precision = 0.0025)", (0, 20)),
        ("normal(variance = 9, mean = -1)", (-1, 3)),
        ("halfnormal(precision = 4)", (0.5,)),
        ("gamma(mean = 2, sd = 0.5)", (16, 8)),
        ("beta(mean = 0.5, sd = sqrt(1 / 12))", (1, 1)),
        ("lognormal(mean = exp(0.5), sd = sqrt(exp(2) - exp(1)))", (0, 1)),
        ("lognormal(log(50), 2^-1)", (math.log(50), 0.5)),
    ],
)
def test_the_forms_of_a_distribution(typed, arguments):
    assert spec(f"prior d ~ {typed}")["main"].priors[0].distribution.arguments == pytest.approx(arguments)


@pytest.mark.parametrize(
    ("typed", "bracketed"),
    [
        ("-a^2", "-(a^2)"),
        ("a^b^c", "a^(b^c)"),
        ("a - b - c", "(a - b) - c"),
        ("a + b * c / d", "a + ((b * c) / d)"),
        ("not a == 1 or b and c not in [1]", "(not (a == 1)) or (b and (c not in [1]))"),
    ],
)
def test_precedence(typed, bracketed):
    assert mbdsl.expression(typed) == mbdsl.expression(bracketed)


def test_records_keep_their_positions_and_are_frozen():
    prior = spec("", "  prior tau ~ uniform(0, 4)")["main"].priors[0]
    assert (prior.origin.line, prior.origin.column, prior.distribution.origin.column) == (4, 9, 15)
    with pytest.raises(ValueError, match="frozen"):
        prior.parameter = "d"


def test_python_builds_the_same_ir():
    model = mbdsl.Model(
        data=mbdsl.Data(path="t.csv", roles={"study": "Study ID", "n": mbdsl.expression("a + b")}),
        likelihood="binomial",
        effects="random",
        dose="emax",
        common_dose={"b": 40, "a": 50},
        exchangeable=["emax", "ed50"],
        priors={"tau": ("uniform", 0, 4), "mu": mbdsl.Distribution.of("normal", 0, variance=4)},
    )
    assert (model,) == spec(
        'data "t.csv" { study = `Study ID`, n = a + b }\ndose emax\ncommon_dose { a: 50, b: 40 }',
        "exchangeable ed50, emax\nprior mu ~ normal(0, 2)\nprior tau ~ uniform(0, 4)",
    ).models


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dose": "emx"}, "did you mean 'emax'?"),
        ({"efects": "random"}, "did you mean 'effects'?"),
        ({"dose": "emax", "exchangeable": "ed50"}, "common_dose"),
        ({"ess": 5}, "ess: this should be greater than or equal to 100"),
        ({"priors": {"tau": ("normal", 0, 1)}}, "cannot be negative"),
        ({"priors": {"d": ("normal", 0, math.inf)}}, "finite"),
    ],
)
def test_python_gets_the_same_errors(fields, message):
    assert message in problems(lambda: mbdsl.Model(likelihood="binomial", effects="random", **fields))
    assert message in problems(lambda: spec()["main"].replace(**fields))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("where " + "-" * 5000 + "n > 1", "nested more than 100"),
        ("where " + " + ".join(["n"] * 5000) + " > 1", "nested more than 100"),
        ("#" * 200_001, "more than 200,000 characters"),
        ("\n".join(f"model m{i} {{}}" for i in range(201)), "more than 200 models"),
    ],
    ids=["signs", "sums", "size", "models"],
)
def test_limits(text, message):
    assert message in problems(lambda: spec(text))
