"""What the name of a column says about its contents. Names are compared without case or punctuation."""

import re
from collections.abc import Sequence

from hdscale.readers.tables.table import normalize_name

# These names mean an id and nothing else.
_CERTAIN_ID = re.compile(
    r"ids?|unnamed0\d*|identifier|id(no|nr|num|number|code)|(row|sample|user|response|otu|feature)id"
    r"|(u?subj|subject|participant|respondent)(id|no|nr|num|number|code)?"
)
# A column called "patient" may number the patients, or may say by 0 and 1 whether a row is one.
_ID_OR_INDICATOR = ("patient", "person", "student", "case", "record", "animal", "individual", "household", "sub")
# These usually mean an id, but "party_id" is an answer in a survey.
_LIKELY_ID = re.compile(
    rf"[psu]id|seqn|({'|'.join(_ID_OR_INDICATOR)})(id|no|nr|num|number)?|(sample|row|user|serial)(no|nr|num|number)"
)
_HAS_ID_AS_A_WORD = re.compile(r"[\w .#-]*([ ._-](?i:id)|[a-z]I[Dd])|(?i:id)[ ._-][^\W\d]+")
_LABELS = ("index", "row", "sample", "name", "user", "customer", "rater", "reviewer", "date", "time", "timestamp")
_REMARKS = re.compile(r"(any|other|further|additional|general)*(remarks?|comments?|notes?|freetext)")
_TAXONOMY = ("taxonomy", "taxon", "consensuslineage")
_UPDATE = "updated?|modified|edited"
_EVENT = rf"(last)?({_UPDATE}|created?|creation|added|rated|rating|review(ed)?|event|submitted|posted|recorded|logged)"
_WHEN = "(at|on|date|time|datetime|timestamp|ts|dt)"
_ENTRY_TIME = re.compile(rf"(unix)?({_EVENT}{_WHEN}?|{_WHEN}{_EVENT}|dt|ds|time|timestamp)(utc|ms)?")
_US_STATES = """
    AL AK AZ AR CA CO CT DE DC FL GA HI ID IL IN IA KS KY LA ME MD MA MI MN MS MO MT NE NV NH NJ NM NY NC ND OH OK OR PA
    RI SC SD TN TX UT VT VA WA WV WI WY
"""
# The fields that Qualtrics puts before the answers, in its present export and in its legacy one.
QUALTRICS_FIELDS = """
    startdate enddate status ipaddress progress durationinseconds finished recordeddate recipientlastname
    recipientfirstname recipientemail externalreference externaldatareference locationlatitude locationlongitude
    locationaccuracy distributionchannel userlanguage qrecaptchascore responseset name emailaddress
"""


def is_certain_id_name(name: str) -> bool:
    """Whether the name can mean nothing but an id, as `ID` and `respondent` do."""
    return bool(_CERTAIN_ID.fullmatch(normalize_name(name)))


def is_id_name(name: str) -> bool:
    """Whether the name is certainly or probably that of an id, such as `Subject`, `patient_no` or `WorkerId`."""
    normal = normalize_name(name)
    if _CERTAIN_ID.fullmatch(normal) or _LIKELY_ID.fullmatch(normal):
        return True
    return "id" in normal and bool(_HAS_ID_AS_A_WORD.fullmatch(name.strip()))


def is_indicator_name(name: str) -> bool:
    """Whether a name that suggests an id, such as `case` or `patient`, could also be that of a 0/1 variable."""
    return normalize_name(name) in _ID_OR_INDICATOR


def is_idaho(name: str, header: Sequence[str]) -> bool:
    """Whether the name is `ID` in a header that is mostly the codes of American states."""
    return name == "ID" and len(set(header) & set(_US_STATES.split())) > max(2, len(header) / 2)


def is_entry_time_name(name: str) -> bool:
    """Whether the name says when a line was written, as `created_at` does and `release_date` does not."""
    return bool(_ENTRY_TIME.fullmatch(normalize_name(name)))


def is_update_time_name(name: str) -> bool:
    """Whether the name speaks of a change, as `updated_at` does."""
    return bool(re.search(_UPDATE, normalize_name(name)))


def is_label_name(name: str) -> bool:
    """Whether a column of this name could label the rows. Some such names, like `time`, could also be a variable's."""
    return normalize_name(name) in _LABELS or is_certain_id_name(name)


def is_remarks_name(name: str) -> bool:
    """Whether the name is that of free text, such as `comments`. Qualtrics ends such a name with `_TEXT`."""
    return bool(_REMARKS.fullmatch(normalize_name(name))) or name.endswith("_TEXT")


def is_taxonomy_name(name: str) -> bool:
    """Whether the name is that of the lineage column in a table of microbial counts."""
    return normalize_name(name) in _TAXONOMY
