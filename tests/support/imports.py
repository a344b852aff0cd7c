"""A contract for import-linter, whose own check for circles looks only at whole packages."""

from graphlib import CycleError, TopologicalSorter

from importlinter import Contract, ContractCheck, output


class NoCircles(Contract):
    def check(self, graph, verbose):
        packages = ("evenhand", "evenhand_targets.local", "evenhand_targets.vllm")
        names = {name for top in packages for name in (top, *graph.find_descendants(top))}
        imports = {name: graph.find_modules_directly_imported_by(name) for name in names}
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(reversed(check.metadata["circle"])))
