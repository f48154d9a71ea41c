"""Finding what unlabeled dialogs are about, and what a schema for them might hold.

Read `keywords` (the words that say something), `space` (a dialog as a vector), `clustering` (groups, with no count
given), `naming`, and then `patterns` (acts and slots, from what agents keep saying). `engine/jobs/topics.py` runs them
on a project.
"""
