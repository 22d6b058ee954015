"""Notices about reading a file, and adding it to a data set."""

MESSAGES = {
    # The file as a whole.
    "unknown_format": (
        "The file is not CSV, xlsx, Parquet or JSON Lines. If it is text with control characters "
        "in it, name its encoding with the option {@encoding}."
    ),
    "wrong_encoding": (
        "The file is not {encoding} text; name its encoding with the option {@encoding}."
    ),
    "guessed_encoding": (
        "The text was read as {encoding}, as in {sample!r}. If that looks wrong, name its encoding "
        "with the option {@encoding}."
    ),
    "one_column": (
        "is one column; name comma, semicolon, tab, pipe or space with the option {@separator}"
    ),
    "joined_lines": (
        "has a quote that joins lines {first} to {last} into one row, although they look like "
        "applications; remove the stray quotes, or the line breaks if it is one cell"
    ),
    "other_sheets": (
        "The sheet {subject!r} was read, and not {others:quoted}; name another with the option "
        "{@sheet}."
    ),
    "other_sheets.same_table": (
        "The sheet {subject!r} seems to hold more rows of the same table. Read one sheet at a "
        "time, with the option {@sheet}."
    ),
    "other_sheets.expected_columns": (
        "The sheet {subject!r} has more of the expected columns than the widest sheet. Name the "
        "one to read with the option {@sheet}."
    ),
    "other_sheets.refused": "This is in the sheet {subject!r}; the option {@sheet} names another.",
    "uncalculated_formulas": (
        "The formulas, such as that in {cell}, seem never to have been calculated, and were read "
        "as missing or 0. If so, open the workbook in a spreadsheet and save it."
    ),
    # Rows.
    "header_row": (
        "Row {row} was read as the header, and what is above it was passed over. The option "
        "{@header_row} names another."
    ),
    "header_row.number": "Row {row} was read as the header, although it holds {number}.",
    "header_row.data": (
        "looks like data; add a header, or name its row with the option {@header_row}"
    ),
    "header_row.below_data": (
        "looks like an application, but is above the header in row {row}; move the header up, or "
        "skip what is above it with the option {@header_row}"
    ),
    "header_row.second": (
        "If row {row} is the real header, name it with the option {@header_row}; if it holds "
        "units, remove it."
    ),
    "footer.total": "Row {row} looks like a total, and was passed over.",
    "footer.note": "Row {row} looks like a note ({note:quoted}), and was passed over.",
    "footer.kept": "Row {row} looks like a total, but was read as an application.",
    "footer.unsettled": (
        "is labelled like a total, but sums up no column; remove it, or move it up if it is an "
        "application"
    ),
    "empty_row": "Row {row} has neither a feature's value nor an outcome.",
    "duplicate_rows": (
        "Duplicate rows: {count:,} equal an earlier one but for the id (row {row} repeats row "
        "{first})."
    ),
    # Columns.
    "no_ids": "No column of application ids was found; name one with {@id_column}.",
    "no_outcomes": "No column of outcomes was found; name one with {@outcome_column}.",
    "unknown_period": (
        "holds periods of {frequency:quoted}; ignore the column, or save it as dates"
    ),
    "unknown_outcome": (
        "{value:quoted} is not a known outcome; map it with the option {@good}, {@bad}, "
        "{@unknown} or {@not_taken_up}"
    ),
    "impossible_end_date.early": "{value} is before the loan's start on {start}; correct either",
    "impossible_end_date.future": (
        "{value} is in the future, but the loan has an outcome; give the day on which it ended, "
        "or no date"
    ),
    "date_without_ending": (
        "{subject:feature} has a date for {count:,} applications that are neither good nor bad. "
        "Those dates are not kept, since no loan ended on them."
    ),
    "looks_like_start_date": (
        "{count:,} loans are open, and training needs to know their ages. The day on which a loan "
        "started may be in {columns:feature}. If so, name that column with the option "
        "{@date_column}."
    ),
    "looks_like_end_date": (
        "The day on which a loan ended may be in {columns:feature}. If so, name that column with "
        "the option {@outcome_date_column}. Training can then learn from open loans, and at which "
        "ages loans default."
    ),
    "odd_id.number": (
        "{subject:feature} has the id {application_id:quoted}, which a program has written as a "
        "number."
    ),
    "odd_id.missing": (
        "{subject:feature} has the id {application_id:quoted}, which may mean that there is none."
    ),
    "odd_id.total": (
        "{subject:feature} has the id {application_id:quoted}, which looks like a total."
    ),
    "left_out": (
        "{subject:feature} is left out, as in an earlier upload. To make it a feature, name it "
        "with the option {@number} or {@category}."
    ),
    "missing_everywhere": (
        "No column is named {subject:quoted}, so the whole of {option:quoted} counts as missing in "
        "every column."
    ),
    "absent_from_rows": "{subject:feature} is absent from {count:,} rows, and counts as missing.",
    "spreadsheet_days": "{subject:feature} counts days as a spreadsheet does: {cell} is {day}.",
    "ambiguous_date": (
        "{value!r} could be {meanings}, and no other date settles it; set the option "
        "{@date_order} to dmy, mdy or ymd"
    ),
    # Numbers.
    "not_a_number.failed": (
        "{value:quoted} is not a number; if it means no value, name it with the option {@missing}"
    ),
    "not_a_number.mark": (
        "{value:quoted} is not a number with a decimal {mark}; correct it, or name the file's mark "
        "with the option {@decimal}"
    ),
    "not_a_number.field": "{value:quoted} is not a number{unit}; correct it",
    "not_a_number.new": (
        "{value:quoted} is not a number{unit}; correct it, or name the column with the option "
        "{@category}"
    ),
    "not_a_number.known": "{value:quoted} is not a number{unit}; the data set holds numbers here",
    "decimal_mark": (
        "{subject:feature} was read with a decimal {mark}, so {value:quoted} is {number}; if that "
        "is wrong, set the option {@decimal}."
    ),
    "decimal_mark.unsettled": (
        "{value:quoted} may have decimals or thousands, and the file does not settle it; set the "
        "option {@decimal} to point or comma"
    ),
    "decimal_mark.mixed": (
        "Some columns were read with a decimal point and others with a decimal comma; a dry run "
        "shows which."
    ),
    "decimal_mark.plain": (
        "{subject:feature} {value:quoted} is read as {plain:g}, but as {in_file:g} in a file."
    ),
    "accounting_zero": (
        "{subject:feature} has padded dashes, which were read as an accounting format's 0. If they "
        "mean no value, use the option {@missing}, as in {subject}:-."
    ),
    "text_as_number": (
        "{subject:feature} has {value:quoted}, read as {number:g}; or name the column with the "
        "option {@category}."
    ),
    "other_unit.percent": (
        "{subject:feature} was first written {how} a % sign: {value:quoted} is read as {number}, "
        "but the data set's values reach {largest:g}."
    ),
    "other_unit.new": (
        "{subject:feature} had no unit before; check that it is right that {value:quoted} is read "
        "as {number}."
    ),
    "other_unit.scale": "{subject:feature} may be on another scale: {cause}.",
    # A new feature. These are stored with the data set.
    "no_values": "{subject:feature} has no values.",
    "looks_like_outcome": (
        "{subject:feature} looks like an outcome or a cost, but is read as a feature."
    ),
    "looks_like_id": (
        "{subject:feature} looks like an id; name it with {@id_column}, or ignore it."
    ),
    "looks_like_date": (
        "{subject:feature} looks like a date; name it with {@date_column} or "
        "{@outcome_date_column}, or ignore it."
    ),
    "looks_like_numbers.mostly": (
        "{subject:feature} holds mostly numbers, but {value:quoted} made it a category."
    ),
    "looks_like_numbers": (
        "{subject:feature} was read as a category, although it looks like numbers. If it is one, "
        "write it as plain numbers such as 1234.5 and import it into a new data set."
    ),
    "stray_numbers": (
        "{subject:feature} holds mostly words, but also numbers, such as {value:quoted} in row "
        "{row}. Check whether those cells belong in another column."
    ),
    "looks_like_category": (
        "{subject:feature} was read as numbers, but {value:quoted} looks like a code; if so, name "
        "the column with the option {@category}."
    ),
    "two_spellings": (
        "{subject:feature} has both {value[0]:quoted} and {value[1]:quoted}, as two categories."
    ),
    "looks_like_codes": (
        "{subject:feature} has values that look like codes and not amounts: {codes:.0f}. Give "
        "their meanings as {@special_values} when you train. If they just mean no value, use the "
        "option {@missing}, as in {subject}:{codes[0]:.0f}."
    ),
    # What an upload does to its data set. A dry run has its own verbs.
    "new_feature": "{subject:feature} is new, and {counts} as missing in earlier rows.",
    "feature_ignored": "{subject:feature} {stops} being a feature, in the earlier rows too.",
    "feature_absent": "{subject:feature} is no feature of this upload, and {counts} as missing.",
    "newly_missing": (
        "In {subject:feature}, {spelling!r} {counts} as missing in the earlier rows too."
    ),
    "rows_without_id": (
        "{count:,} rows have no id, so they {were} added to the {earlier:,} already there. Any "
        "that were sent before {are} stored twice."
    ),
    "repeated_upload": (
        "The same rows were uploaded to {subject!r} at {when}. Those without an id "
        "would count twice. Such an upload is refused, unless you set {@allow_repeat}."
    ),
    "outcomes_replaced": "{count:,} applications {were} replaced by ones without an outcome.",
    "damaged_loans": (
        "{count:,} of the loans were left out, since their stored decisions are damaged. "
        "Verify the audit log, and restore a backup."
    ),
    "open_loans_imported": (
        "{count:,} of the loans are still open. Whoever may read the data set can now read them."
    ),
    "open_loans_left_out": (
        "{count:,} open loans were left out. So a training will use only the months in which nine "
        "tenths of the loans have ended."
    ),
    "open_loans_left_out.by_scope": (
        "This key may not read decisions, so {count:,} open loans were left out. A training will "
        "use only the months in which nine tenths of the loans have ended. To import them all, "
        "use a key that has the scope review or audit too."
    ),
    "estimated_costs": (
        "{count:,} loans came without costs, and carry those that the model estimated."
    ),
}
