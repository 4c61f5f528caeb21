# Everyday words. The field's names are in the catalog's vocabulary.yaml, and in each operator's spec.

# Words that say the same in a question.
synonyms:
  faster: [fast, speedup, quick, quicker]
  slower: [slow, slowdown, regression, regressed, regress, worse, loses, lost, hurt]
  server: [serving, served]
  wrong: [incorrect, garbage, gibberish, nonsense, corrupt, corrupted, corruption, mismatch]
  index: [indices, idx]
  division: [divide, dividing, divided]

# How people describe each cause of a rejection, beyond its label.
causes:
  small_share: the kernel is faster and the server is not, no gain end to end, Amdahl
  overlapped: hidden behind other work, off the critical path, no gain end to end in the server
  small_speedup: no gain, within noise
  fused: torch.compile
  latency: slower
  nondeterministic: race, flaky
  in_the_model: accuracy drop
  build: compile error

# A question with one of these asks for past attempts, so rejections come first.
attempt_words: [anyone, anybody, someone, somebody, tried, attempted, rejected]

# These are left out of a query, unless it quotes them.
stop_words: >-
  a about after again all also am an and any anyone anybody are as at be because been before being but by can cannot
  could did didn do does doesn don ever for from get gets getting give gives got had has have help helps here how i if
  in into is isn it its just me my no nor not of on only or our s should so some somebody someone still such t than that
  the their them then there these they this those to too tried try trying us use used using versus very vs was we were
  what when where which while who why will with would yet you your
