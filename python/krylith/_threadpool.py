"""Makes the library's threads known to threadpoolctl. Importing this registers them."""

import threadpoolctl

from ._native import VERSION
from ._place import context_for


class Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "krylith"
    internal_api = "krylith"
    filename_prefixes = ("_native.",)
    check_symbols = ("krylith_python_limit_threads",)

    def get_num_threads(self) -> int:
        return context_for(None, None, None, None).threads

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.krylith_python_limit_threads(min(int(num_threads), 2**31 - 1))

    def get_version(self) -> str:
        return VERSION


threadpoolctl.register(Controller)
