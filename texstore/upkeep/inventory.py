"""What a store holds, read from its logs and listings. No pixels and no values of features are read."""

from collections.abc import Sequence
from functools import partial

from texstore.storage import additions, features, results
from texstore.storage.documents import Json
from texstore.storage.log import Version
from texstore.upkeep.compaction import would_help
from texstore.views.added import Register, TileKeys
from texstore.views.holdings import added_holdings, cached_holdings
from texstore.views.selection import Selection, whole


def inventory(versions: Sequence[Version]) -> list[Json]:
    """For each data set: its totals, its versions, and the descriptors cached for any of its tiles."""
    if not versions:
        return []
    objects = versions[0].objects
    cached, added = objects.together(
        partial(features.coverage, objects), lambda: Register(additions.additions(objects))
    )
    return [
        _about(version)
        | {"descriptors": _descriptors(version, cached, added), "compact": would_help(whole(version), cached)}
        for version in versions
    ]


def _about(version: Version) -> Json:
    facts = version.facts
    history = [each.entry or {} for each in version.history()]
    return {
        "name": version.name,
        "version": version.number,
        **({"selection": str(version)} if isinstance(version, Selection) else {}),
        "images": facts.images,
        "tiles": version.tiles,
        "classes": facts.classes,
        "dtype": facts.dtype,
        "channels": facts.channels,
        "band_names": list(facts.band_names),
        "is_rgb": facts.is_rgb,
        "value_range": facts.value_range,
        "resolution": [*facts.resolutions],
        "rule": facts.rule.stated,
        "segments": len(version.segments),
        "bytes": sum(pixels * version.pixel_bytes(name) for name, (_, pixels) in version.segments.items()),
        "results": len(results.result_names(version.objects, version.name)),
        "versions": [
            {key: entry[key] for key in ("version", "action", "who", "when", "texstore")}
            | {"images": entry["facts"]["images"]}
            for entry in history
        ],
    }


def _descriptors(version: Version, cached: dict[str, set[str]], added: Register) -> list[Json]:
    keys = TileKeys(version)
    held = cached_holdings(version, cached) + added_holdings(version.name, added.found_in(keys.whole))
    rows = []
    for holding in held:
        if not (tiles := (selected := holding.within(keys)).tiles_of(version)):
            continue
        definition, attrs = holding.definition, holding.group.attrs
        tagged = holding.tagged([other for other in held if other.name == holding.name])
        rows.append(
            {
                "spec": holding.spec,
                "tagged": tagged,
                "needs_tag": bool(holding.caveat),
                "note": holding.note(version.name, tagged),
                "recipe": holding.key,
                "revision": definition["descriptor"]["revision"],
                "value_range": definition["value_range"],
                "added_to": holding.added_to,
                "length": holding.length,
                "tiles": tiles,
                "coverage": selected.filled_tiles_of(version) / version.tiles,
                "bytes": tiles * (holding.length + 1) * 4,
                "who": holding.who,
                **{key: attrs[key] for key in ("kind", "when", "texstore")},
            }
        )
    return sorted(rows, key=lambda row: (row["spec"], row["when"]))
