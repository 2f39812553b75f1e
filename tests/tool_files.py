"""Made-up trials, in the files that other tools would hold them in."""

import math
from itertools import combinations

# Study: treatment: events and patients
TRIALS = {
    "Ash 2004": {"A": (10, 100), "B": (20, 101), "C": (30, 102)},
    "Box 2009": {"A": (12, 90), "B": (19, 91)},
    "Elm 2015": {"B": (7, 50), "C": (11, 52)},
}


def table(header, rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [header.split(","), *rows])


def pairs(trials):
    for number, (study, arms) in enumerate(trials.items(), 1):
        for a, b in combinations(arms, 2):
            yield number, study, (a, *arms[a]), (b, *arms[b])


def log_odds(events, n):
    """With its variance."""
    return math.log(events / (n - events)), 1 / events + 1 / (n - events)


def contrast(first, second):
    """The first against the second, and its standard error."""
    (a, u), (b, v) = log_odds(*first[-2:]), log_odds(*second[-2:])
    return a - b, math.sqrt(u + v)


def long(trials):
    return table("study,treatment,events,n", [(s, t, *arms[t]) for s, arms in trials.items() for t in arms])


def bugs(trials, separator=" "):
    most = max(map(len, trials.values()))
    header = [f"{stem}[,{arm + 1}]" for arm in range(most) for stem in "trn"]
    lines = [separator.join([*header, "na[]", "# ID"])]
    for study, arms in trials.items():
        cells = [cell for t in arms for cell in (t, *arms[t])] + ["NA", "NA", 1] * (most - len(arms))
        lines.append(separator.join(map(str, [*cells, len(arms), f"# {study}"])))
    return f"list(ns={len(trials)}, nt=3)\n\n" + "\n".join(lines) + "\nEND\n"


def cinema(trials):
    rows = [(number, *a, *b, 1 + i % 3, 1) for i, (number, _, a, b) in enumerate(pairs(trials))]
    return table("id,t1,r1,n1,t2,r2,n2,rob,indirectness", rows)


def pairwise(trials):
    """As from a wide original, whose columns are all still there."""
    rows = []
    for _, study, a, b in pairs(trials):
        arms = [(t, *counts) for t, counts in trials[study].items()] + [("NA", "NA", "NA")]
        original = [cell for arm in arms[:3] for cell in arm]
        rows.append((study, a[0], b[0], *contrast(a, b), *a[1:], *b[1:], 0, study, *original))
    own = "studlab,treat1,treat2,TE,seTE,event1,n1,event2,n2,incr"
    return table(f"{own},study,treat1.orig,r1,n1.orig,treat2.orig,r2,n2.orig,treat3,r3,n3", rows)


def stata_pairs(trials):
    rows = [
        (study, *a[1:], *b[1:], " ".join(trials[study]), a[0], b[0], *contrast(b, a), f"{b[0]} - {a[0]}")
        for _, study, a, b in pairs(trials)
    ]
    return table("study,d1,n1,d2,n2,_design,_t1,_t2,_y,_stderr,_contrast", rows)


def _stata_contrasts(arms, codes):
    """Against the first of `arms`, for each of the other codes: estimates, then their covariances."""
    (base, shared), *others = (log_odds(*arm) if arm else None for arm in arms)
    names = [f"_y_{code}" for code in codes[1:]]
    cells = [arm[0] - base if arm else "" for arm in others]
    for i, a in enumerate(others):
        for j, b in list(enumerate(others))[i:]:
            names.append(f"_S_{codes[i + 1]}_{codes[j + 1]}")
            cells.append("" if not (a and b) else shared + a[1] if i == j else shared)
    return names, cells


def stata_augmented(trials):
    codes, rows = sorted({t for arms in trials.values() for t in arms}), []
    for study, arms in trials.items():
        filled = [{codes[0]: (2e-6, 1e-5), **arms}.get(code) for code in codes]
        names, cells = _stata_contrasts(filled, codes)
        rows.append((study, *(cell for arm in filled for cell in arm or ("", "")), " ".join(arms), *cells))
    return table(",".join(["study", *(s + code for code in codes for s in "dn"), "_design", *names]), rows)


def stata_standard(trials):
    most, rows = max(map(len, trials.values())), []
    for study, arms in trials.items():
        filled = [*arms.values()] + [None] * (most - len(arms))
        names, cells = _stata_contrasts(filled, range(most))
        counts = [cell for arm in filled for cell in arm or ("", "")]
        rows.append((study, *counts, " ".join(arms), *cells, "{1} - {0}".format(*arms)))
    counts = [f"{stem}{arm}" for arm in range(most) for stem in "dn"]
    return table(",".join(["study", *counts, "_design", *names, "_contrast_1"]), rows)


def stata_wide(trials):
    codes = sorted({t for arms in trials.values() for t in arms})
    rows = [(s, *(cell for code in codes for cell in arms.get(code, ".."))) for s, arms in trials.items()]
    return table(",".join(["study", *(stem + code for code in codes for stem in "dn")]), rows)


# With the roles that each needs beside `data wide`.
WIDE = {
    bugs: "{ treatment = t }",
    cinema: "{ treatment = t }",
    pairwise: "",
    stata_pairs: "{ events = d }",
    stata_augmented: "{ events = d }",
    stata_standard: "{ events = d }",
    stata_wide: "{ events = d }",
}

COCHRANE = """\
Analysis group,Analysis number,Analysis name,Subgroup,Applicability,Study,Study year,GIV Mean,GIV SE,Experimental mean,Experimental SD,Experimental cases,Experimental N,Control mean,Control SD,Control cases,Control N,Weight,Mean,CI start,CI end
1,1,Death,Adults,SUBGROUP_AND_OVERALL,Ash 2004,2004,,,,,4,40,,,9,41,40,0.46,0.15,1.36
1,1,Death,Adults,SUBGROUP_ONLY,Box 2009,2009,,,,,2,30,,,5,28,20,0.37,0.08,1.77
1,1,Death,Children,SUBGROUP_ONLY,Box 2009,2009,,,,,4,30,,,7,30,20,0.57,0.19,1.75
1,1,Death,,OVERALL_ONLY,Box 2009,2009,,,,,6,60,,,12,58,60,0.48,0.19,1.2
1,2,Pain score,,OVERALL_ONLY,Ash 2004,2004,,,3.1,1.2,0,38,4.2,1.4,0,39,50,-1.1,-1.68,-0.52
1,2,Pain score,,OVERALL_ONLY,Box 2009,2009,,,0,0,0,0,0,0,0,0,0,0,0,0
1,3,Time to relapse,,OVERALL_ONLY,Ash 2004,2004,-0.22,0.11,,,,40,,,,41,100,0.8,0.65,1
"""
REVMAN_5 = """\
Comparison Number,Outcome Number,Subgroup Number,Name,Data Type,Events 1,Mean 1,SD 1,Total 1,Events 2,Mean 2,SD 2,Total 2,Effect Estimate,SE,Group Label 1,Group Label 2
1,0,0,Alfa versus placebo,,,,,,,,,,,,,
1,1,0,Death,DIC,10,,,"1,240",21,,,"1,241",0.47,,Alfa,Placebo
1,1,1,Adults,DIC,10,,,"1,240",21,,,"1,241",0.47,,,
1,1,1,Ash 2004,,4,0,0,40,9,0,0,41,0.46,0.56,,
1,1,1,Box 2009,,6,0,0,"1,200",12,0,0,"1,200",0.5,0.5,,
1,2,0,Pain score,CON,,,,38,,,,39,-1.1,,Alfa,Placebo
1,2,0,Ash 2004,,0,3.1,1.2,38,0,4.2,1.4,39,-1.1,0.3,,
"""
DOSRESMETA = """\
id,author,type,dose,cases,n,logrr,se
1,Ash,cc,0,120,400,0,NA
1,Ash,cc,10,90,260,0.18,0.17
1,Ash,cc,30,70,160,0.55,0.2
2,Ash,ir,2,60,21000,0,0
2,Ash,ir,15,55,15000,0.21,0.19
2,Ash,ir,40,30,5000,0.7,0.23
3,Box,ci,0,40,900,0,NA
3,Box,ci,20,52,880,0.3,0.21
"""
