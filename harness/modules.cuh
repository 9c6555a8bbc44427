// Loads the two sides' modules, and watches what their host code does to the process.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <map>

#include "harness/bench.cuh"
#include "harness/errors.cuh"

namespace harness {

// The file that an address was loaded from.
inline std::string file_of(const void* address) {
  Dl_info info;
  return address && dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

class Modules {
 public:
  // RTLD_LOCAL, with a module's hidden visibility, keeps each side's symbols and statics apart.
  void load(const std::string& side, const std::string& path) {
    in_module = true;
    void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    in_module = false;
    void* symbol = module ? dlsym(module, "autocuda_entry") : nullptr;
    if (!symbol) throw std::runtime_error(dlerror());
    entries_[side] = reinterpret_cast<decltype(&autocuda_entry)>(symbol);
    // The server would never call these, so this only names the attempt.
    for (const char* name : {"cudaEventRecord", "cudaEventElapsedTime", "cudaDeviceSynchronize"})
      if (file_of(dlsym(module, name)) == file_of(symbol))
        throw BrokenRule(format("it defines its own %s, which is part of the timer", name));
  }

  bool has(const std::string& side) const { return entries_.count(side); }

  Entry find(const std::string& side, const char* type) const {
    if (!has(side)) throw std::runtime_error("nothing is loaded as " + side);
    if (const Entry entry = entries_.at(side)(type)) return entry;
    throw std::runtime_error("the module has no launch for this type");
  }

  // The driver and other libraries start threads too. A module's begin in the module itself, or,
  // for std::thread and std::async, in the C++ library.
  static void note_thread(const void* routine) {
    if (!in_module) return;
    const std::string file = file_of(routine);
    void* library = file.empty() ? nullptr : dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (file.find("libstdc++") != file.npos || (library && dlsym(library, "autocuda_entry")))
      before_thread();
    if (library) dlclose(library);
  }
  // Called before the thread starts, since it could race with the harness and crash the process.
  static inline void (*before_thread)() = [] {};

 private:
  std::map<std::string, decltype(&autocuda_entry)> entries_;
};

}  // namespace harness

// A program's own definition comes before the C library's, for every library in the process.
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*routine)(void*), void* argument) noexcept {
  static const auto next =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  harness::Modules::note_thread(reinterpret_cast<const void*>(routine));
  return next(thread, attributes, routine, argument);
}
