#include "cli/heard_prompt.h"

#include "cli/audio.h"

namespace plumb {

Result<HeardPrompt> heard_prompt(const Options& options, const Tokenizer* tokenizer,
                                 const ModelFiles* projector, uint64_t width, Console& console) {
  HeardPrompt prompt;
  Gap gap{"<|audio|>"};
  const bool hears = projector != nullptr && options.audio;
  if (hears && options.audio == "-" &&
      (options.prompt_file == "-" || options.tokens_file == "-" || options.messages == "-")) {
    return failure(Code::bad_usage,
                   "the prompt and the audio cannot both come from standard input");
  }
  if (projector != nullptr && !hears) {
    console.findings().push_back(warning(Code::bad_usage,
                                         "without --audio the projector is checked, but not used",
                                         {}, "give --audio FILE, or leave --mmproj out"));
  }
  prompt.ids = TRY(input_tokens(options, tokenizer, console, hears ? &gap : nullptr));
  if (!hears) return prompt;
  prompt.audio = TRY(audio_vectors(*projector, options, console));
  prompt.audio_start = gap.place;
  prompt.ids.insert(prompt.ids.begin() + gap.place, prompt.audio.size() / width, 0);
  return prompt;
}

}  // namespace plumb
