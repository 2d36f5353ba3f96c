#include "load/named_files.h"

#include "hub/ollama.h"
#include "load/ollama_parts.h"

namespace plumb {

Result<std::unique_ptr<ModelFiles>> open_named(const NamedFiles& names, Wanted wanted,
                                               ReadWatch& reads, Findings& warnings,
                                               const Progress& progress, const PullOptions& pull) {
  const auto locate = [&](const std::string& name, Wanted part) -> Result<Location> {
    if (wanted == Wanted::headers && is_remote_model(name)) {
      return reach_model(name, part, warnings, pull);
    }
    Location found = reads.watch(TRY(locate_model(name, part, progress, warnings, pull)));
    if (!name.starts_with(ollama_scheme)) return found;
    return with_ollama_parts(std::move(found), name, warnings);
  };
  const Location model = TRY(locate(names.model, wanted));
  OpenOptions how{.weight_type = names.weight_type, .keep_damaged = true};
  if (names.tokenizer) how.tokenizer = TRY(locate(*names.tokenizer, Wanted::tokenizer_only));
  auto files = TRY(open_model(model, how));
  if (!names.model.starts_with(ollama_scheme)) return files;
  return with_modelfile(std::move(files), names.model, names.modelfile, warnings);
}

}  // namespace plumb
