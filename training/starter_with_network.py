"""Write the starter of `default` with musicnn, which keeps the codebooks of the one without.

    python training/starter_with_network.py MUSIC

A library that gets the weights later then needs only musicnn's results to be added. YAMNet is
left out, so that the file serves without it too: `find_starter_model` adds its view.
"""

import sys
from importlib import resources

from timbrel.cli.command_support import list_audio_files
from timbrel.config import Config
from timbrel.pipeline.recipe import RecipeSpec, find_recipe
from timbrel.workers.training_samples import train_from_library
from timbrel.workers.worker_context import WorkerContext

if __name__ == "__main__":
    context = WorkerContext()
    recipe = find_recipe("default", {}, context.registry)
    if any(view.feature.name != "yamnet" for view in recipe.unavailable_views):
        sys.exit("run `timbreld fetch` first")
    spec = RecipeSpec([view.spec for view in recipe.views if view.feature.name != "yamnet"])
    paths = list_audio_files(sys.argv[1:], Config())
    data = train_from_library(context, recipe.name, spec, paths, None)
    (resources.files("timbrel.pipeline") / "starters/default-musicnn.npz").write_bytes(data)
    print(f"Trained on {len(paths)} files.")
