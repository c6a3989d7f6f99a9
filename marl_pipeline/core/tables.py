"""CSV files in which text stays text: neither pandas nor a spreadsheet takes a name for a number or a formula."""

from pathlib import Path

import pandas as pd

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import replacing
from marl_pipeline.core.study import STAMP, read_stamp

NAME_COLUMNS = ("variant", "condition", "other", "against", "driver", "instance")  # these hold what users typed
_FORMULA_START = r"^([=+\-@'])"


def as_text(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Guard these columns against being run as formulas."""
    texts = {name: table[name].astype("string") for name in columns if name in table}
    return table.assign(**{name: text.str.replace(_FORMULA_START, r"'\1", regex=True) for name, text in texts.items()})


def csv_text(table: pd.DataFrame, header: bool = True) -> str:
    """A name that starts like a formula gets a leading apostrophe, which `read_table` takes off again."""
    names = [column for column in table.columns if str(column).lower() in NAME_COLUMNS]
    return str(as_text(table, names).round(6).to_csv(index=False, header=header, lineterminator="\n"))


def write_table(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as draft:
        draft.write_bytes(csv_text(table).encode())


def read_table(path: Path) -> pd.DataFrame:
    if (stamp := path.with_name(STAMP)).is_file():
        read_stamp(stamp)
    try:
        table = pd.read_csv(
            path, dtype=dict.fromkeys(NAME_COLUMNS, str), keep_default_na=False, na_values=[""], low_memory=False
        )
    except FileNotFoundError:
        raise PipelineError(f"{path} is missing. Run the stage that makes it, or `dvc pull`.") from None
    except pd.errors.EmptyDataError:
        return pd.DataFrame()
    except ValueError as error:
        raise PipelineError(f"{path} is damaged: {error}") from None
    return table.assign(**{name: table[name].str.removeprefix("'") for name in NAME_COLUMNS if name in table})
