import os
import sys

from golem.guest import zygote

control_fd, preload_fd = map(int, sys.argv[1:])
os.close(preload_fd)
zygote.main(control_fd)
