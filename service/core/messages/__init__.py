"""The template of every notice, by its code. `notices.Wording` describes their syntax.

Notices are stored. So a template may be reworded, but its code and parameters keep their names.
Erasure finds a person by two of those: `application_id`, and `value` for a value of the
`feature`, or else of the subject.
"""

from service.core.messages import deciding, files, requests, training

MESSAGES: dict[str, str] = (
    files.MESSAGES | training.MESSAGES | deciding.MESSAGES | requests.MESSAGES
)
