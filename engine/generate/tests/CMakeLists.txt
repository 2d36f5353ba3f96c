plumb_tests(generate
  SOURCES batcher_test.cpp guesses_test.cpp reuse_test.cpp sampling_test.cpp shards_test.cpp
          text_test.cpp
          together_test.cpp
  USES plumb_conformance)
plumb_tests(drafts SOURCES draft_files_test.cpp heads_test.cpp
  USES plumb_test_gpu plumb_test_spelling)
