#include "cli/companions.h"

#include "cli/inputs.h"
#include "load/companion_check.h"

namespace plumb {

void check_companions(const Specimen& model, const Options& options, const FurtherCheck& further,
                      Console& console) {
  const auto open = [&](const std::string& name) {
    return open_files(options_for_companion(options, name), console, wanted_by_check(options));
  };
  check_companions(model,
                   {options.model, options.mmproj, options.draft, options.lora,
                    options.placement_given, open, further},
                   console.findings());
}

}  // namespace plumb
