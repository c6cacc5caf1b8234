"""Removing a thread's folder."""

import shutil

from sika.config.locations import Locations
from sika.workspace.files import SkillTree
from sika.workspace.workspaces import Workspaces


def test_a_late_removal_spares_the_folder_of_a_new_thread_with_the_same_id(tmp_path):
    workspaces = Workspaces(Locations.find(tmp_path), lambda: SkillTree(tmp_path, {}))
    (files := workspaces.of("user", "thread")).create()
    with workspaces.remover("user", "thread") as remove:
        shutil.rmtree(files.user_data.parent)  # Another node does, while this one is paused.
        files.create()
        remove()
    assert files.user_data.exists()
    workspaces.remove("user", "thread")
    assert not files.user_data.parent.exists()
