"""What the name of a column says about its contents."""

import re

from hdscale.readers.table import plain_name

# These names mean an id and nothing else. They are matched without case or punctuation.
_SURELY_ID = re.compile(
    r"ids?|unnamed0\d*|identifier|id(no|nr|num|number|code)|(row|sample|user|response|otu|feature)id"
    r"|(u?subj|subject|participant|respondent)(id|no|nr|num|number|code)?"
)
# These usually mean an id, but "patient" is also a trait, and "party_id" an answer in a survey.
_LIKELY_ID = re.compile(
    r"[psu]id|sub|seqn|(patient|person|student|case|record|animal|individual|household)(id|no|nr|num|number)?"
    r"|(sample|row|user|serial)(no|nr|num|number)"
)
_WITH_ID_AS_A_WORD = re.compile(r"[\w .#-]*([ ._-](?i:id)|[a-z]I[Dd])|(?i:id)[ ._-][^\W\d]+")
_LABELS = ("index", "row", "sample", "name", "user", "date", "time", "timestamp")
_REMARKS = re.compile(r"(any|other|further|additional|general)*(remarks?|comments?|notes?|freetext)")
_TAXONOMY = ("taxonomy", "taxon", "consensuslineage")
# The fields that Qualtrics puts before the answers, in its present export and in its legacy one.
QUALTRICS_FIELDS = """
    startdate enddate status ipaddress progress durationinseconds finished recordeddate recipientlastname
    recipientfirstname recipientemail externalreference externaldatareference locationlatitude locationlongitude
    locationaccuracy distributionchannel userlanguage qrecaptchascore responseset name emailaddress
"""


def is_surely_id(name: str) -> bool:
    return bool(_SURELY_ID.fullmatch(plain_name(name)))


def is_id_name(name: str) -> bool:
    """Whether the name is that of an id, such as `ID`, `Subject`, `patient_no` or `WorkerId`."""
    plain = plain_name(name)
    if _SURELY_ID.fullmatch(plain) or _LIKELY_ID.fullmatch(plain):
        return True
    return "id" in plain and bool(_WITH_ID_AS_A_WORD.fullmatch(name.strip()))


def is_label_name(name: str) -> bool:
    """Whether a column of this name could label the rows. Some such names, like `time`, could also be a variable's."""
    return plain_name(name) in _LABELS or is_surely_id(name)


def is_remarks_name(name: str) -> bool:
    """Qualtrics ends the name of a box for free text with `_TEXT`."""
    return bool(_REMARKS.fullmatch(plain_name(name))) or name.endswith("_TEXT")


def is_taxonomy_name(name: str) -> bool:
    return plain_name(name) in _TAXONOMY
