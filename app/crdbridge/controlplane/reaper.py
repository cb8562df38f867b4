"""A script that leads a process group. When its input closes, it ends the group and removes a folder.

The kernel closes that pipe however the owner dies, so this holds after SIGKILL too.
"""

import os
import shutil
import signal
import sys
import time

if __name__ == "__main__":
    sys.stdin.read()
    group = os.getpid()
    if os.fork():
        os.wait()
    else:
        # Only a process outside the group lives to remove the folder.
        os.setpgid(0, 0)
        os.killpg(group, signal.SIGKILL)
        for _ in range(20):  # a dying process can still finish a write
            shutil.rmtree(sys.argv[1], ignore_errors=True)
            if not os.path.exists(sys.argv[1]):
                break
            time.sleep(0.05)
