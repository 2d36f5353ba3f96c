#include "platform/output_file.h"
#include "platform/process.h"

namespace plumb {

Status OutputFile::stop_if_interrupted() const {
  return interruptible_ ? check_interrupt() : Status();
}

Status write_file(const std::string& path, std::string_view bytes) {
  const auto file = TRY(create_output(path, bytes.size()));
  TRY(file->write(bytes_of(bytes)));
  return file->commit();
}

}  // namespace plumb
