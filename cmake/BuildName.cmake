# Writes OUT, which defines build_name() from VERSION and the text of FILES, whatever their line ends.
set(text "")
foreach(path IN LISTS FILES)
  file(READ ${path} content)
  string(REPLACE "\r" "" content "${content}")
  string(SHA256 hash "${content}")
  string(APPEND text ${hash})
endforeach()
string(SHA256 hash "${text}")
string(SUBSTRING ${hash} 0 12 hash)
file(WRITE ${OUT} "#include <string_view>
namespace plumb {
std::string_view build_name() { return \"${VERSION}+${hash}\"; }
}
")
