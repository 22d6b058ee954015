"""Where databases differ in ways that sqlglot cannot know of. It writes all else for them."""

import re
import unicodedata

import sqlglot
from sqlglot import ErrorLevel, exp
from sqlglot.expressions import Expr

from service.data.reading.table import SPACES

PADDING = "\n\r\t" + "".join(mark for mark in SPACES if unicodedata.category(mark) == "Zs")
# `values.NUMBER` and `values.WHOLE_DECIMAL`, as every database's regular expressions read them.
NUMBER = "^[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)(e[+-]?[0-9]+)?$"
WHOLE_DECIMAL = "^-?[0-9]+[.]0+$"
# The same two for databases without regular expressions. The text is taken apart by trimming it.
NO_NUMBER_BY_TRIMMING = """
    RTRIM(LTRIM(LTRIM(:text, '+-'), '.0123456789'), '0123456789') NOT IN ('', 'e', 'e+', 'e-')
    OR LTRIM(:text, '+-.') = LTRIM(:text, '+-.0123456789')
    OR RTRIM(:text, 'e+-') <> :text
    OR SUBSTRING(:text, 2, 1) IN ('+', '-')
    OR :text LIKE '%.%.%'"""
WHOLE_DECIMAL_BY_TRIMMING = """
    :text LIKE '%_.0%' AND RTRIM(LTRIM(LTRIM(:text, '-'), '0123456789'), '0') = '.'"""
# Oracle reads no literal far beyond these.
LITERAL_SIZES = (1e-120, 1e120)
# A longer list gets a line for each item.
MAX_LIST_WIDTH = 240
ALL_ROWS = 2**63 - 1


def filled(template: str, **parts: Expr) -> Expr:
    """The tree of some SQL of our own, with a part in the place of each :name."""
    return exp.replace_placeholders(sqlglot.parse_one(template), **parts)


def _type(name: str) -> exp.DataType:
    """It is written as it is given, since for SQLite sqlglot would make DOUBLE PRECISION a REAL."""
    return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=name)


def _cast(value: Expr, type_name: str) -> Expr:
    return exp.Cast(this=value, to=_type(type_name))


class Dialect:
    """What most databases take."""

    # sqlglot's name for it.
    name: str
    text_type = "TEXT"
    double_type = "DOUBLE"
    has_regular_expressions = True
    has_materialized = False
    # Whether 0.1 stays a decimal, with arithmetic of its own, unless it is written 0.1e0.
    needs_exponents = True
    ignores_case_of_names = True
    max_stages: int | None = None

    def write(self, query: exp.Select) -> str:
        return query.sql(
            self.name,
            copy=False,
            pretty=True,
            max_text_width=MAX_LIST_WIDTH,
            unsupported_level=ErrorLevel.RAISE,
        )

    def column_name(self, feature: str) -> str:
        return feature

    def string(self, text: str) -> Expr:
        return exp.Literal.string(text)

    def number(self, value: float) -> Expr:
        written = repr(float(value))
        if value and not LITERAL_SIZES[0] < abs(value) < LITERAL_SIZES[1]:
            return self.as_double(self.string(written))
        suffix = "e0" if self.needs_exponents and "e" not in written else ""
        return exp.Literal(this=written + suffix, is_string=False)

    def as_double(self, value: Expr) -> Expr:
        return _cast(value, self.double_type)

    def as_number_of_any_size(self, text: Expr) -> Expr:
        """It must not fail at 1e999, but may be null."""
        return exp.TryCast(this=text, to=_type(self.double_type), requires_string=True)

    def as_text(self, column: Expr) -> Expr:
        """Text that equals no other, whatever the column's collation."""
        return _cast(column, self.text_type)

    def number_as_text(self, column: Expr) -> Expr:
        return self.as_text(column)

    def without_padding(self, text: Expr) -> Expr:
        return exp.Trim(this=text, expression=self.string(PADDING))

    def matches(self, text: Expr, pattern: str) -> Expr:
        return exp.RegexpLike(this=text, expression=self.string(pattern))

    def is_no_number(self, text: Expr) -> Expr:
        if self.has_regular_expressions:
            return exp.not_(self.matches(text, NUMBER))
        return filled(NO_NUMBER_BY_TRIMMING, text=text)

    def is_whole_decimal(self, text: Expr) -> Expr:
        if self.has_regular_expressions:
            return self.matches(text, WHOLE_DECIMAL)
        return filled(WHOLE_DECIMAL_BY_TRIMMING, text=text)

    def computed_once(self, select: exp.Select) -> exp.Select:
        """Without MATERIALIZED, this keeps a column from being computed wherever it is read."""
        return select


class SqliteAndPostgres(Dialect):
    """PostgreSQL reads all that sqlglot writes for SQLite here."""

    name = "sqlite"
    double_type = "DOUBLE PRECISION"
    has_regular_expressions = False
    has_materialized = True
    needs_exponents = False
    ignores_case_of_names = False

    def as_number_of_any_size(self, text: Expr) -> Expr:
        return _cast(text, "NUMERIC")


class Postgres(SqliteAndPostgres):
    name = "postgres"


class Sqlite(SqliteAndPostgres):
    ignores_case_of_names = True

    def number_as_text(self, column: Expr) -> Expr:
        """CAST keeps 15 digits of a double, and QUOTE keeps all."""
        template = "CASE WHEN TYPEOF(:value) = 'real' THEN QUOTE(:value) ELSE :text END"
        return filled(template, value=column, text=self.as_text(column))


class DuckDb(Dialect):
    name = "duckdb"
    has_materialized = True


class MySql(Dialect):
    name = "mysql"
    text_type = "CHAR CHARACTER SET utf8mb4"
    max_stages = 60

    def string(self, text: str) -> Expr:
        literal = super().string(text)
        return literal if text.isascii() else exp.Introducer(this="_utf8mb4", expression=literal)

    def as_number_of_any_size(self, text: Expr) -> Expr:
        return self.as_double(text)

    def as_text(self, column: Expr) -> Expr:
        return exp.Collate(this=super().as_text(column), expression=exp.var("utf8mb4_bin"))

    def without_padding(self, text: Expr) -> Expr:
        """Its TRIM takes a word, and no set of characters."""
        ends = self.string(f"^[{PADDING}]+|[{PADDING}]+$")
        return exp.RegexpReplace(this=text, expression=ends, replacement=self.string(""))

    def matches(self, text: Expr, pattern: str) -> Expr:
        """MariaDB has no REGEXP_LIKE."""
        return exp.RegexpInstr(this=text, expression=self.string(pattern)) > 0

    def computed_once(self, select: exp.Select) -> exp.Select:
        return select.limit(ALL_ROWS, copy=False)


class SqlServer(Dialect):
    name = "tsql"
    text_type = "NVARCHAR(MAX)"
    double_type = "FLOAT"
    has_regular_expressions = False

    def string(self, text: str) -> Expr:
        return super().string(text) if text.isascii() else exp.National(this=text)

    def as_text(self, column: Expr) -> Expr:
        return self._binary(super().as_text(column))

    def number_as_text(self, column: Expr) -> Expr:
        """CAST keeps six digits of a float, and style 3 keeps all."""
        kind = exp.DataType.build(self.text_type, dialect=self.name)
        return self._binary(exp.Convert(this=kind, expression=column, style=exp.Literal.number(3)))

    def computed_once(self, select: exp.Select) -> exp.Select:
        return select.limit(ALL_ROWS, copy=False)

    def _binary(self, text: Expr) -> Expr:
        return exp.Collate(this=text, expression=exp.var("Latin1_General_100_BIN2"))


class UpperCaseNames(Dialect):
    ignores_case_of_names = False

    def column_name(self, feature: str) -> str:
        """A column that was created as `income`, without quotes, is called INCOME."""
        return feature.upper() if re.fullmatch("[a-z][a-z0-9_]*", feature) else feature


class Oracle(UpperCaseNames):
    """Its empty text is null. That is a missing value either way, and no test depends on it."""

    name = "oracle"
    text_type = "VARCHAR2(4000)"
    double_type = "BINARY_DOUBLE"
    needs_exponents = False

    def as_number_of_any_size(self, text: Expr) -> Expr:
        number = self.as_double(text)
        number.set("default", exp.null())
        return number

    def without_padding(self, text: Expr) -> Expr:
        """Its TRIM takes one character."""
        return filled("LTRIM(RTRIM(:text, :marks), :marks)", text=text, marks=self.string(PADDING))

    def computed_once(self, select: exp.Select) -> exp.Select:
        select.set("hint", exp.Hint(expressions=[exp.var("MATERIALIZE")]))
        return select


class Snowflake(UpperCaseNames):
    name = "snowflake"


class BigQuery(Dialect):
    name = "bigquery"
    text_type = "STRING"
    double_type = "FLOAT64"
    needs_exponents = False


DIALECTS: dict[str | None, Dialect] = {
    None: SqliteAndPostgres(),
    **{
        kind.name: kind()
        for kind in (Postgres, Sqlite, MySql, DuckDb, SqlServer, Oracle, Snowflake, BigQuery)
    },
}
