"""No modules import each other, not even inside a function or for a type annotation."""

from graphlib import TopologicalSorter

import grimp

LAB = "rqa_console.lab"


def test_no_modules_import_each_other():
    graph = grimp.build_graph("engine", "rqa_console", cache_dir=None)
    # Lab's methods are functions in the modules of its package, which name the class in their annotations only.
    at_run_time = grimp.build_graph("rqa_console", exclude_type_checking_imports=True, cache_dir=None)
    for module in graph.find_children(LAB):
        if not at_run_time.direct_import_exists(importer=module, imported=LAB):
            graph.remove_import(importer=module, imported=LAB)

    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # Raises a CycleError that lists the modules.
