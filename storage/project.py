"""A project is one folder: the database, `turnwise.toml` and checkpoints."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from turnwise.storage import settings
from turnwise.storage.db.admin.backups import spare_copy
from turnwise.storage.db.connection import DATABASE
from turnwise.storage.db.migrations import BACKUPS
from turnwise.storage.db.store import Store
from turnwise.storage.errors import BadInput, Busy, DamagedDatabase, Remedy, TurnwiseError
from turnwise.storage.settings import SETTINGS

CHECKPOINTS = "checkpoints"


class Project:
    """An open project. Get one from `open`, `create`, `find` or `reading`."""

    def __init__(self, path: Path, *, database: Path | None = None) -> None:
        self.path = path.absolute()
        self.checkpoints = self.path / CHECKPOINTS
        _refuse_emptied(self.path)
        settings.load(self.path / SETTINGS)  # A mistake there is reported before the database is touched.
        self.store = Store(database or self.path / DATABASE)
        self.reload_settings()

    def reload_settings(self) -> None:
        """Read `settings` again. The queue and the team's rules do not need this, as they read the file itself."""
        self.store.follow_settings()
        self.settings = settings.load(self.path / SETTINGS)

    @staticmethod
    def exists(path: Path | str) -> bool:
        try:
            return (Path(path) / DATABASE).is_file()
        except OSError as error:
            raise BadInput(f"Cannot look into {path}: {error.strerror}.") from None

    @classmethod
    def open(cls, path: Path | str) -> "Project":
        if not cls.exists(path):
            raise BadInput(f"{path} is not a Turnwise project. {Remedy.CREATE_PROJECT}")
        return cls(Path(path))

    @classmethod
    def create(cls, path: Path | str) -> "Project":
        """Open the project at `path`, making an empty one if there is none."""
        folder = Path(path)
        make_folder(folder / CHECKPOINTS)
        try:
            with suppress(FileExistsError), (folder / SETTINGS).open("x", encoding="utf-8") as file:
                file.write(settings.template())
        except OSError as error:
            raise TurnwiseError(f"Cannot write {folder / SETTINGS}: {error.strerror}.") from None
        return cls(folder)

    @classmethod
    def find(cls, path: Path | str | None) -> "Project":
        """Open the given project or, given none, the current folder."""
        if path is None and not cls.exists(Path.cwd()):
            raise BadInput(f"The current folder is not a Turnwise project. {Remedy.CHOOSE_PROJECT}")
        return cls.open(Path.cwd() if path is None else path)

    @classmethod
    @contextmanager
    def reading(cls, path: Path | str | None) -> Iterator["Project"]:
        """As `find`, for a caller who stores nothing: where the disk takes no writes, the store is a temporary copy."""
        with ExitStack() as stack:
            try:
                project = cls.find(path)
            except (BadInput, Busy, DamagedDatabase):
                raise
            except TurnwiseError:
                folder = Path(path or Path.cwd()).absolute()
                _refuse_emptied(folder)
                copy = stack.enter_context(spare_copy(folder / DATABASE))
                with suppress(FileNotFoundError):
                    shutil.copyfile(folder / SETTINGS, copy.with_name(SETTINGS))
                try:
                    project = cls(folder, database=copy)
                except TurnwiseError as error:
                    # What is wrong with the copy, such as damage or a newer format, is wrong with the original.
                    raise type(error)(str(error).replace(str(copy), str(folder / DATABASE))) from error
            yield stack.enter_context(project)

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> "Project":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _refuse_emptied(folder: Path) -> None:
    """Refuse a database that has lost all its bytes, which SQLite would take for a new one, deleting its log.

    A kill during a project's creation leaves such a file too, but none of these signs of work.
    """
    database = folder / DATABASE
    try:
        if database.stat().st_size:
            return
        signs = [*folder.glob(f"{DATABASE}-wal"), *folder.glob(f"{CHECKPOINTS}/*/"), *folder.glob(f"{BACKUPS}/*")]
    except OSError:
        return  # There is no file yet, or opening it will say what is wrong.
    if signs:
        raise DamagedDatabase(
            f"{database} is empty, though {signs[0].relative_to(folder)} shows that the project was in use. "
            f"It was left as it is. {Remedy.RESTORE_BACKUP} Or delete it to start afresh."
        )


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise BadInput(f"Cannot make the folder {folder}: a file is in the way.") from None
    except OSError as error:
        raise TurnwiseError(f"Cannot make the folder {folder}: {error.strerror}.") from None
