"""Remedies for common slips of syntax."""

import re

# Each pattern is searched for in the line, with § put in where the parser stopped. The first match wins.
HINTS = (
    (
        r'\b(regress|risk_of_bias|describe(\s.*,)?)\s*§"',
        "write the column without quotes, or in `backticks` if it has spaces",
    ),
    ("§['\u2018\u2019\u201c\u201d]", 'text goes in straight double quotes, "like this"'),
    ('§["`]', "close this quote on the same line"),
    ("§[\u2212\u2013]", "type a plain minus sign (-)"),
    ("§;", "put each statement on its own line"),
    (r"§([&|]|!(?!=)|(AND|OR|NOT)\b)", "write 'and', 'or' and 'not' as lower-case words"),
    (r"\b(and|or)\s*§\s*(#.*)?$|^\s*§(and|or)\b", "to go on over several lines, put the condition in ( )"),
    (r"§%in%|\bin\s*§\(", "test a list with in [a, b, c]"),
    (r"^\s*discount\s.*§%", "give a share, such as 0.035"),
    (r"^\s*(horizon|cycle)\s.*§", "give a number and a unit, as in: horizon 30 years"),
    (
        r"^\s*(rates?|chances?|prob\w*|transition)\s+(?![=~]).*§(?<![=~]§)[^=]*=|^\s*\w+\s*§->",
        "write it as in: rate well -> ill = 0.1",
    ),
    (
        r"^\s*states\s+\S[^§]*§\S|^\s*states\s+§",
        "name each state with one word, as in: states well, on_drug, dead",
    ),
    (r"^\s*population\s+[0-9][^,]*§[^,]", "write it as in: population 5000 a year for 10 years"),
    (r"^\s*population\s+[^0-9][^{]*§", "write it as in: population UK { age ~ normal(60, 8) }"),
    (r"\badjust\s[^§]*§(by|cent|exch|\+)", "write the covariates alone, as in: adjust age, sex"),
    (r"^\s*solve\s.*§", "write it as in: solve price for new"),
    (r"<§>", "for 'not equal', write !="),
    (r"\*§\*", "for a power, write ^"),
    (r"[<>].*§[<>]", "join two comparisons with 'and'"),
    (r"prior\s+[\w.]+§\[", "write the label last, as in: prior d ~ normal(0, 2) for B"),
    (r"prior\s+[\w.]+\^§-", "priors on a precision are not supported; put one on the SD or on its square"),
    (r"prior\s[^~]*§(=|<-)", "a prior is written with ~"),
    (r"common_dose\s*\{.*§=", "write each agent as agent: dose"),
    (r"common_dose\b.*[0-9]\s*§\w", "give the dose as a number, without its unit"),
    (r"[0-9],[0-9]{3}\s*§|[0-9]§,[0-9]{3}\b|=\s*§[£$€]|:\s*§[£$€]", "write the number alone, as in 11394"),
    (r"\bnodesplit\b.*§", 'name comparisons as in nodesplit(B vs A, "t-PA" vs A)'),
    (r"=\s*\{.*§=", "write each option as option: value"),
    (r"^\s*\w+\s*§<-", "define a quantity with ="),
    (r"\bregress\s[^§]*§[,+]", "write one 'regress' line for each column"),
    (r"\bregress\s[^§]*§([-*/^<>0-9]|[=!]=)", "put an expression in brackets, as in regress (1 / n)"),
    (
        r"\bbias\s[^§]*§(for|vs)\b|\bweight\s[^§]*§(for|if)\b",
        'choose studies with where, as in: where study in ["A", "B"]',
    ),
    (r"\bregress\s+[\w.]+\s+§(?!cent|exch|by)\w", "a column name with spaces goes in `backticks`"),
    (r"\bbaseline\s.*§%", "give a probability, such as 0.12"),
    (r"\bpredict\s+at\s.*[0-9]\s*§(?!fo)[^\W\d]", "give the dose as a number, without its unit"),
    (r"\bfix\s+[\w.]+§\[", "write the agent last, as in: fix hill = 1 for B"),
    (r"\bcurve\s+\w+\s*§", "list its arguments, the dose first, as in: curve f(x, a) = a * sqrt(x)"),
    (r"\bwhere\b.*§=", "to compare, write =="),
    (r"^\s*\w+\s*§[=:]", "leave out this sign"),
    (r"^\s*model\s+\w+§[-+]", "a model's name is one word; use _ to join words"),
    (r"^\s*model\s[^{]*§\s*(#.*)?$", "put the { on this line"),
    (r"^\s*model\s[^{]*\{.*§,", "put each statement on its own line"),
    (
        r"\bdata\s+((wide|patients|intervals|curves)\s+)?§",
        'the file name goes in quotes, as in data "trials.csv"',
    ),
    (r"^\s*outcome\s+§", 'the title goes in quotes, as in outcome "Response at 8 weeks"'),
    (r"^\s*§base[ -]case\b", "write base_case, as one word"),
    (r"^\s*§risk[ -]of[ -]bias\b", "write risk_of_bias, as one word"),
    (r"^\s*risk_of_bias\s.*§,", "name the overall judgement here, and any other columns after 'describe'"),
    (
        r"^\s*(describe|risk_of_bias)\s[^§]*§\S",
        "write a column without quotes, or in `backticks` if it has spaces or punctuation",
    ),
    (r"^\s*focus\s.*§,", "a model has one focus"),
    (
        r"\b(reference|for|from|against|options|order|chronology|focus|equivalent_dose)\s+\S[^§]*§\S",
        'a label with spaces or punctuation goes in quotes, as in "t-PA"',
    ),
    (r"\beffects\s*§$", "write 'effects fixed' or 'effects random'"),
    (r"(\bwhere\b|=)[^§]*\w\s*§\w", "a column name with spaces goes in `backticks`, and text in quotes"),
)


def syntax_hint(before: str, rest: str) -> str:
    line = "§".join((before[-200:].replace("§", ""), rest[:200].replace("§", "")))
    return next((hint for pattern, hint in HINTS if re.search(pattern, line)), "")
