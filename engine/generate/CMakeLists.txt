plumb_library(generate
  SOURCES batcher.cpp batcher_guesses.cpp batcher_slots.cpp
          cached_prompt.cpp sequence.cpp generate.cpp masked_logits.cpp perplexity.cpp
          pipeline_costs.cpp reply_text.cpp sampling.cpp
          drafts/drafter.cpp drafts/guess_controller.cpp drafts/head_drafter.cpp
          drafts/model_drafter.cpp drafts/ngram_drafter.cpp drafts/start_drafter.cpp
  USES chat cluster runtime tokenizer)

add_subdirectory(constraints)
add_subdirectory(images)
