#pragma once

#include "fuzz/dice.h"
#include "fuzz/virtual_files.h"

// Changes that know the formats, and so get past the parsers' first checks. They aim counts, sizes
// and offsets at the ends of 32 and 64 bits, and cut files where one field meets the next.
namespace plumb::fuzz {

// Makes one change to one of at least one file.
void mutate(Files& files, Dice& dice);

// These return false if the file is not of their format.
bool mutate_gguf(VirtualFile& file, Dice& dice);
bool mutate_json(VirtualFile& file, Dice& dice);  // The header of safetensors too.
bool mutate_dllama(VirtualFile& file, Dice& dice);

// What disks, downloads and editors do to a file of any format.
void damage(VirtualFile& file, Dice& dice);

void move_number(std::string& bytes, size_t at, size_t width, Dice& dice);

}  // namespace plumb::fuzz
