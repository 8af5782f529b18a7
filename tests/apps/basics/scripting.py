import ast
import inspect
import linecache
from typing import Any


class Script:
    """Runs a test's own code, so that it can stand beside its assertions."""

    def __init__(self, names) -> None:
        self.names: dict[str, Any] = {**names, "__name__": "script"}

    def _compile(self, code, given):
        """The value of the last expression is the result."""
        tree = ast.parse(code := inspect.cleandoc(code))
        if isinstance(last := tree.body[-1], ast.Expr):
            tree.body[-1] = ast.copy_location(
                ast.Assign([ast.Name("_", ast.Store())], last.value), last
            )
        self.names.update(given, _=None)
        path = __file__.replace("scripting", "script")
        linecache.cache[path] = len(code), None, code.splitlines(keepends=True), path
        return compile(
            ast.fix_missing_locations(tree), path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        )

    def run(self, code: str, given: dict[str, Any] = {}) -> Any:  # noqa: B006
        eval(self._compile(code, given), self.names)
        return self.names["_"]

    async def run_async(self, code: str, given: dict[str, Any] = {}) -> Any:  # noqa: B006
        await eval(self._compile(code, given), self.names)
        return self.names["_"]
