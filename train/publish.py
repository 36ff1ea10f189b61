"""Uploads a checkpoint to the Hugging Face hub, with a model card of its base, settings, scores and licences."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ivcot_core.cli.flags import add_models_dir
from ivcot_core.errors import exit_with_message

from .processes import require_one_process


def _publish(arguments: argparse.Namespace) -> None:
    from ivcot_core.loading.sources import Store

    from .publishing.card import model_card
    from .publishing.publication import Publication
    from .publishing.upload import Destination

    destination = Destination(arguments.to, arguments.public)
    if not arguments.dry_run:
        destination.check(arguments.overwrite)
    store = Store.at(arguments.models_dir)
    publication = Publication.of(arguments.model, arguments.scores, destination, store)
    card = model_card(publication, arguments.to)
    if arguments.dry_run:
        print(card)
        return
    with publication.written(store.folders[0]) as checkpoint:
        address = destination.upload(checkpoint, card)
    print(f'Published {"in public" if arguments.public else "in private"} at {address}. Load it as "{arguments.to}".')


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m train.publish", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, help="a checkpoint, an add-on, or the folder of a run or a save")
    add("--to", required=True, metavar="OWNER/NAME", help="the repository, which is made if need be")
    add("--scores", type=Path, nargs="+", action="extend", default=[], metavar="FILE", help="train.evaluate's output")
    add("--public", action="store_true", help="let anyone download it (default: private)")
    add("--overwrite", action="store_true", help="replace the repository's checkpoint and card")
    add("--dry-run", action="store_true", help="print the card, and upload nothing")
    add_models_dir(parser)
    arguments = parser.parse_args(argv)
    with exit_with_message("Publish from a computer with more memory."):
        require_one_process()
        _publish(arguments)


if __name__ == "__main__":
    main()
