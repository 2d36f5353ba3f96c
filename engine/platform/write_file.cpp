#include "platform/output_file.h"

namespace plumb {

Status write_file(const std::string& path, std::string_view bytes) {
  const auto file = TRY(create_output(path, bytes.size()));
  TRY(file->write(bytes_of(bytes)));
  return file->commit();
}

}  // namespace plumb
