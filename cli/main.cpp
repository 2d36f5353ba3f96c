#include "cli/entry.h"
#include "platform/command_line.h"
#include "platform/process.h"

int main(int argc, char** argv) {
  plumb::catch_interrupts();
  plumb::allow_many_open_files();
  const int status = plumb::run_command_line(plumb::utf8_arguments(argc, argv));
  plumb::reraise_interrupt();
  return status;
}
