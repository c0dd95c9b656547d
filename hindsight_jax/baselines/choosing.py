"""From a baseline's name to its form for an agent, and to the hindsight that the name ends in.

Whatever shows a name such as `fitted+latent-8` then says that its hindsight was learned.
"""

import re
from collections.abc import Mapping
from typing import Any

from hindsight_jax.baselines import BASELINES, CRITICS, FORMS, Baseline, Critic
from hindsight_jax.errors import InputError, check_name, find_part
from hindsight_jax.learned.amortised import amortised_hindsight
from hindsight_jax.learned.latent import latent_hindsight


def find_baseline(choice: Any, hindsight: Any, is_neural: bool) -> tuple[Any, Any]:
    """The baseline and its hindsight. `choice` may be an object."""
    known, base = (CRITICS, Critic) if is_neural else (BASELINES, Baseline)
    forms = FORMS.get(choice.partition("+")[0]) if isinstance(choice, str) else None
    if forms and isinstance(instead := forms[is_neural], str):
        lack = "is a baseline of the agent reinforce" if is_neural else "needs networks"
        raise InputError(f"{choice} {lack}. Use {instead}")
    choice, hindsight = _split(choice, hindsight, known)
    return find_part("baseline", choice, known, base), hindsight


def _split(baseline: Any, hindsight: Any, known: Mapping[str, Any]) -> tuple[Any, Any]:
    """The baseline and the hindsight, whichever of the two names the latter."""
    if not isinstance(baseline, str) or "+" not in baseline:
        return baseline, hindsight
    name, _, kind = baseline.partition("+")
    check_name("baseline", name, known)
    if not known[name].uses_hindsight:
        users = [each for each, found in known.items() if found.uses_hindsight]
        raise InputError(f"{name} takes no hindsight to learn. These do: {', '.join(users)}")
    if hindsight is not None:
        raise InputError(f"{baseline} names its hindsight, so no other can be given")
    if kind == "amortised":
        return name, amortised_hindsight()
    if size := re.fullmatch(r"latent(?:-(\d{1,9}))?", kind):
        return name, latent_hindsight(int(size[1])) if size[1] else latent_hindsight()
    raise InputError(
        f"unknown hindsight {kind!r}. After the + comes amortised, latent, or latent-K for a size"
    )
