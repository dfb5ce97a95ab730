"""Audit every data frame of R's datasets, MASS, survival and carData with default options."""

import shutil
import subprocess
from pathlib import Path

import pandas as pd
from timing import print_table

import stepaway
from stepaway.datasets.questions import Question

SCRIPT_PATH = Path(__file__).with_suffix(".R")
# Larger files get fewer resamples, which affects neither their parsing nor their selection path.
LARGE_FILE_BYTES = 300_000


def parse_pairs(text):
    """Return a dict of the whitespace-separated key:value pairs in `text`."""
    return dict(pair.split(":") for pair in text.split())


# The three lists are model-labelled. A table's response is its last numeric or binary column,
# unless it is named here. For survival data it is the event indicator, as censoring is not
# supported.
RESPONSES = parse_pairs("""
    ChickWeight:weight InsectSprays:count LifeCycleSavings:sr Loblolly:height OrchardSprays:decrease
    PlantGrowth:weight Puromycin:rate ToothGrowth:len USArrests:Murder airquality:Ozone anscombe:y1
    attitude:rating beaver1:temp beaver2:temp beav1:temp beav2:temp esoph:ncases freeny:y
    infert:case iris:Sepal.Length mtcars:mpg quakes:mag sleep:extra swiss:Fertility
    warpbreaks:breaks Aids2:status bacteria:y birthwt:low Cars93:MPG.city cpus:perf eagles:y epil:y
    fgl:RI gehan:cens leuk:time Melanoma:status michelson:Speed npr1:perm OME:Correct
    painters:Expression Rabbit:BPchange road:deaths Rubber:loss Sitka:size Sitka89:size
    snails:Deaths survey:Pulse UScereal:calories VA:status aml:status leukemia:status bladder:event
    bladder1:status bladder2:event cancer:status lung:status cgd0:futime colon:status flchain:death
    heart:event ifluid:time jasa:fustat jasa1:event kidney:status mgus:death mgus1:status
    myeloid:death nwtco:rel ovarian:fustat pbc:status pbcseq:bili rats:status retinopathy:status
    rhDNase:fev stanford2:status tobin:durable udca:bili veteran:status Angell:moral
    Anscombe:education Arrests:released BEPS:Europe Bfox:partic Blackmore:exercise Burt:IQfoster
    CES11:abortion Chirot:intensity Davis:weight Depredations:number Freedman:crime
    Florida:BUCHANAN Greene:decision GSSvocab:vocab Guyer:cooperation Hartnagel:fconvict
    Highway1:rate KosteckiDillon:headache Leinhardt:infant Migration:migrants Moore:conformity
    MplsDemo:hhIncome MplsStops:personSearch Mroz:lfp OBrienKaiserLong:score Prestige:prestige
    Quartet:y1 Robey:tfr Rossi:arrest SLID:wages Soils:pH States:SATM TitanicSurvival:survived
    Wells:switch Womenlf:hincome Wong:piq
""")
CENSORED_TIMES = parse_pairs("""
    gehan:time Melanoma:time motors:time VA:stime aml:time bladder:stop cancer:time capacitor:time
    colon:time diabetic:time flchain:futime gbsg:rfstime genfan:hours heart:stop imotor:time
    jasa:futime kidney:time lung:time mgus:futime mgus2:futime myeloid:futime myeloma:futime
    nafld1:futime nwtco:edrel ovarian:futime pbc:time rats:time retinopathy:futime rotterdam:dtime
    stanford2:time transplant:futime udca1:futime valveSeat:time veteran:time Rossi:week cgd0:futime
""")
IDENTIFIERS = {
    *("id", "ID", "pid", "idNum", "seqno", "case.id", "subject", "Subject", "Plant", "Chick"),
    *("tree", "litter", "pair", "stratum", "pooled.stratum", "index", "class", "Model", "name"),
    *("station", "census", "Strip"),
}


def get_table_name(path):
    """Return the table's name from a `path` of the form PACKAGE.NAME.csv."""
    return path.stem.partition(".")[2]


def choose_response(path):
    """Return the name of the response column of the table at `path`, or None if it has none."""
    frame = pd.read_csv(path)
    usable_columns = [
        column
        for column, values in frame.items()
        if values.nunique() == 2 or (values.dtype.kind in "if" and values.nunique() > 2)
        if column not in IDENTIFIERS or values.nunique() == 2
    ]
    return RESPONSES.get(get_table_name(path)) or (usable_columns[-1] if usable_columns else None)


def raises_question(path, response):
    """Return whether auditing the table at `path` with `response` raises `Question`."""
    try:
        stepaway.audit(path, response, resamples=0)
    except Question:
        return True
    return False


def make_request(path, audit):
    """Return the row of requests.tsv that makes r_tables.R repeat the selection of `audit`."""
    dataset = audit.selection.trace.dataset
    return {
        "table": path.stem,
        "response": dataset.response_name,
        "family": dataset.family.name,
        "candidates": "|".join(term.name for term in dataset.terms),
        "categories": "|".join(term.name for term in dataset.terms if term.levels),
    }


def compare_with_r(audits):
    """Return a row for each table whose row count or AIC path differs from that of R's `step`."""
    requests = [make_request(path, audit) for path, audit in audits.items()]
    pd.DataFrame(requests).to_csv("requests.tsv", sep="\t", index=False)
    output = subprocess.check_output(["Rscript", SCRIPT_PATH, "step"], text=True)
    differences = []
    for line, request, path in zip(output.splitlines(), requests, audits, strict=True):
        method = {"procedure": "bidirectional", "criterion": "aic"}
        selection = stepaway.audit(path, request["response"], method=method, resamples=0).selection
        signs = {"enter": "+", "remove": "-"}
        moves = "|".join(signs[step["action"]] + step["variable"] for step in selection.steps)
        _, row_count, expected_moves = line.split("\t")
        if (len(selection.trace.dataset.y), moves) != (int(row_count), expected_moves):
            differences.append([path.stem, moves, selection.stop_reason, expected_moves])
    return differences


def audit_r_tables():
    """Print a summary of the audits. Each report is saved in the temporary directory `reports`."""
    if shutil.which("Rscript") is None:
        print("Skipping R's tables: Rscript is not installed.")
        return
    subprocess.run(["Rscript", SCRIPT_PATH, "export"], check=True)
    paths = sorted(Path().glob("*.*.csv"))
    responses = {path: response for path in paths if (response := choose_response(path))}
    audits = {}
    questions = []
    input_errors = []
    Path("reports").mkdir(exist_ok=True)
    for path, response in responses.items():
        try:
            options = {"resamples": 19} if path.stat().st_size > LARGE_FILE_BYTES else {}
            audits[path] = stepaway.audit(path, response, **options)
            Path("reports", f"{path.stem}.txt").write_text(audits[path].render())
        except Question as question:
            questions.append([path.stem, " ".join(str(question).split())])
        except stepaway.InputError as error:
            input_errors.append([path.stem, str(error)])

    tables = {path: audit.result.table for path, audit in audits.items()}
    excluded_columns = [
        [path.stem, name, exclusion.reason]
        for path, table in tables.items()
        for name, exclusion in table.exclusions.items()
        if name not in IDENTIFIERS and exclusion.kind != "date"
    ]
    selected_identifiers = [
        [path.stem, name]
        for path, audit in audits.items()
        for name in IDENTIFIERS.intersection(audit.selection.selected)
    ]
    differences = compare_with_r(audits)
    censoring_detected = [
        raises_question(path, time_column)
        for path in paths
        if (time_column := CENSORED_TIMES.get(get_table_name(path)))
    ]
    counts = {
        "data frames with a usable response": len(responses),
        "raise a question": len(questions),
        "are refused": len(input_errors),
        "select an identifier": len(selected_identifiers),
        "are taken to be in groups or in time order": sum(
            table.structure.kind != "independent" for table in tables.values()
        ),
        "are checked under a suspected structure too": sum(
            table.suspected_structure is not None for table in tables.values()
        ),
        "have the path of R's step": len(audits) - len(differences),
        f"of {len(censoring_detected)} censored times, raise a question": sum(censoring_detected),
    }
    count_rows = [[label, str(count)] for label, count in counts.items()]
    print_table("R's data sets", ["", "tables"], count_rows)
    print_table("Questions", ["table", "question"], questions)
    print_table("Refusals", ["table", "cause"], input_errors)
    print_table(
        "Set aside, other than dates and identifiers",
        ["table", "column", "reason"],
        excluded_columns,
    )
    print_table("Identifiers selected", ["table", "column"], selected_identifiers)
    print_table("Other paths than R's", ["table", "ours", "stop reason", "R's"], differences)
