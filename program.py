import os, threading, time


def never_called():
    return "a secret"


@(lambda function: function)
def nap():
    time.sleep(0.3)  # </script><img src=x>


def helper():
    time.sleep(60)


threading.Thread(target=helper).start()
nap()
os.kill(os.getpid(), 9)
