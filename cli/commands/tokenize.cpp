#include "cli/commands/commands.h"
#include "cli/inputs.h"

namespace plumb {

Status tokenize_command(const Options& options, Console& console) {
  const auto files = TRY(open_files(options, console, Wanted::tokenizer_only));
  const auto tokenizer = TRY(open_tokenizer(*files, console.findings()));
  const std::vector<TokenId> ids = TRY(input_tokens(options, tokenizer.get(), console));
  console.set("ids", Json::list(ids));
  console.set("text", tokenizer->decode(ids));
  return console.print(join_ids(ids) + "\n");
}

}  // namespace plumb
