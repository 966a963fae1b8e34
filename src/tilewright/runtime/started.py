"""When this process began to import Tilewright. The cache distrusts source files that have changed since."""

import time

IMPORTED_AT = time.time()
