import shutil

import pytest
from frontend import opened_page
from tiny_judges import llava, save_judge

from ivcot_core.loading.catalog import DC_AE, JUDGES, RELEASES


@pytest.fixture(scope="module")
def page(server):
    with opened_page(server) as opened:
        yield opened


@pytest.fixture(scope="session")
def placed_openuni(server, sana15):
    """A reference case, placed by hand where `openuni-l-1024` would be downloaded to."""
    release, models = RELEASES["openuni-l-1024"], server.base / "models" / "ivcot"
    shutil.copy(sana15.folder / "openuni.pth", models / release.finetuned_file)
    for hub_id, part in ((release.mllm, "mllm"), (release.sana, "sana"), (DC_AE, "vae")):
        shutil.copytree(sana15.parts[part], models / hub_id)
    return release


@pytest.fixture(scope="session")
def placed_judge(server):
    """A tiny random judge, placed where the smallest published one would be downloaded to."""
    return save_judge(llava, server.base / "models" / "ivcot" / min(JUDGES, key=JUDGES.get))
