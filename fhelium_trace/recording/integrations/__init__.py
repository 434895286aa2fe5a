"""What the recorder knows of other libraries, each in files of its own.

Only nvtx.py imports its library, and only on demand. The others use the copy that the program has
imported. To support another array library, write a module like cupy.py and list it in
array_libraries.py.
"""
