#include "platform/left_out.h"

namespace plumb {

Finding left_out(Finding finding) {
  const std::string otherwise =
      finding.code == Code::download_failed
          ? "download the model with another program and give its path, or "
          : "";
  finding.code = Code::unsupported_feature;
  finding.fix = otherwise + "use the Linux program under WSL";
  return finding;
}

}  // namespace plumb
