"""Checkpoints, through orbax: the runs that have finished, and the batch that is under way."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import jax
import numpy as np

from hindsight_jax import InputError

Arrays = dict[str, np.ndarray]

# orbax gives a folder this name only once it is whole.
_NAME = re.compile(r"runs-(\d+)-to-(\d+)-(?:finished|at-(\d+))")
_BYTES_BESIDE_AN_ARRAY = 8192


class Piece(NamedTuple):
    first: int
    end: int
    done: int | None  # episodes or steps so far, or None if these runs have finished

    @property
    def name(self) -> str:
        return f"runs-{self.first}-to-{self.end}-{f'at-{self.done}' if self.done else 'finished'}"


class Checkpoints:
    """Finished runs are written once. The batch under way replaces its last checkpoint."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()

    def pieces(self) -> list[Piece]:
        """Those to resume from: finished ones in order, and then any batch under way."""
        found, chain = (
            [piece for piece in map(_parse, self._entries()) if piece],
            [Piece(0, 0, None)],
        )
        while chain[-1].done is None and (next_ := [p for p in found if p.first == chain[-1].end]):
            chain.append(max(next_, key=lambda piece: piece.done or np.inf))
        return chain[1:]

    def save(self, piece: Piece, arrays: Arrays) -> None:
        self._tidy()
        try:
            self._try_for_room(arrays)
            _checkpointer().save(self._path / piece.name, arrays)
        except (OSError, ValueError) as error:  # tensorstore raises the second
            raise OSError(
                f"cannot write a checkpoint to {self._path}: {error}. "
                "Once that is mended, the same command goes on from the last one"
            ) from error
        finally:
            self._tidy()

    def load(self, piece: Piece) -> Arrays:
        path = self._path / piece.name
        try:
            return dict(_checkpointer().restore(path))
        except Exception as error:  # orbax wraps failed reads in a plain Exception
            raise InputError(f"{path} is damaged. Remove it to train its runs again") from error

    def _try_for_room(self, arrays: Arrays) -> None:
        """orbax meets a full disk or quota with pages of tracebacks from its threads."""
        self._path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self._path) as file:
            for array in arrays.values():
                file.write(bytes(array.nbytes + _BYTES_BESIDE_AN_ARRAY))

    def _entries(self) -> Iterator[Path]:
        return self._path.glob("runs-*")

    def _tidy(self) -> None:
        needed = {piece.name for piece in self.pieces()}
        for entry in list(self._entries()):
            if entry.name not in needed:
                shutil.rmtree(entry)


def to_arrays(tree: Any) -> Arrays:
    """Names are part of the stored format. orbax takes no empty arrays."""
    leaves = jax.tree.leaves_with_path(tree)
    return {_key(path): np.asarray(leaf) for path, leaf in leaves if np.size(leaf)}


def from_arrays(like: Any, arrays: Arrays) -> Any:
    return jax.tree.map_with_path(
        lambda path, leaf: arrays[_key(path)] if leaf.size else leaf, like
    )


def _key(path: Any) -> str:
    return quote(jax.tree_util.keystr(path, simple=True, separator="-"), safe="")


def _parse(entry: Path) -> Piece | None:
    found = _NAME.fullmatch(entry.name)
    return found and Piece(int(found[1]), int(found[2]), int(found[3]) if found[3] else None)


@cache
def _checkpointer() -> Any:
    # The import takes a while, and a short sweep never needs it.
    import orbax.checkpoint as ocp

    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
