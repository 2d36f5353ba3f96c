#include "platform/temporary_folder.h"

#include <filesystem>

#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/linux/partial_entry.h"
#include "platform/output_file.h"
#include "platform/partial_names.h"
#include "platform/process.h"

namespace plumb {

Result<std::unique_ptr<TemporaryFolder>> TemporaryFolder::create() {
  const std::string parent =
      environment_variable("TMPDIR").value_or(can_write_in("/var/tmp") ? "/var/tmp" : "/tmp");
  clear_abandoned_partials(parent);
  const auto entry = std::make_shared<PartialEntry>(TRY(create_partial_folder(parent)));
  std::error_code ignored;
  return std::make_unique<TemporaryFolder>(std::filesystem::absolute(entry->path, ignored).string(),
                                           entry);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Status TemporaryFolder::link(const std::string& name, const std::string& target) const {
  const std::string path = join_path(path_, name);
  TRY(make_folders(parent_path(path)));
  std::error_code error;
  std::filesystem::create_symlink(std::filesystem::absolute(target, error), path, error);
  if (error) return write_failure(path, error.value());
  return {};
}

}  // namespace plumb
