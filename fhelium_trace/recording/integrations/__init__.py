"""What the recorder knows of other libraries: one file each. None of them imports its library.

To support another array library, write a module like cupy.py and list it in array_libraries.py.
"""
