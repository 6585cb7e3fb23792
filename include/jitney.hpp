// Jitney for C++17: handles that free themselves, errors as exceptions, and typed lookups. Whatever is not here, call
// through jitney.h with get(). SPDX-License-Identifier: Apache-2.0
#ifndef JITNEY_HPP
#define JITNEY_HPP

#include <jitney.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace jitney {

/// A call that failed.
class Error : public std::runtime_error {
public:
  Error(jitney_code code, const char *message) : std::runtime_error(message), code_(code) {}
  jitney_code code() const noexcept { return code_; }

private:
  jitney_code code_;
};

namespace detail {

template <auto Free> struct Deleter {
  template <class T> void operator()(T *handle) const noexcept { Free(handle); }
};

} // namespace detail

/// Owns a handle.
template <class T, auto Free> using Owned = std::unique_ptr<T, detail::Deleter<Free>>;

/// Throws what a call of the C API returned, unless that is null.
inline void check(jitney_error *error) {
  Owned<jitney_error, jitney_error_free> owned(error);
  if (error) throw Error(jitney_error_code(error), jitney_error_message(error));
}

namespace detail {

/// Calls a function whose last parameter is its output.
template <class T, class Function, class... Inputs> T output(Function function, Inputs... inputs) {
  T out{};
  check(function(inputs..., &out));
  return out;
}

template <class T, auto New, auto Free> struct Options : Owned<T, Free> {
  Options() : Owned<T, Free>(output<T *>(New)) {}
};

} // namespace detail

using SessionOptions = detail::Options<jitney_session_options, jitney_session_options_new, jitney_session_options_free>;
using ModuleOptions = detail::Options<jitney_module_options, jitney_module_options_new, jitney_module_options_free>;
using EngineOptions = detail::Options<jitney_engine_options, jitney_engine_options_new, jitney_engine_options_free>;

/// Owns some bytes, such as an object.
class Buffer : public Owned<jitney_buffer, jitney_buffer_free> {
public:
  using unique_ptr::unique_ptr;
  std::string_view bytes() const {
    return {static_cast<const char *>(jitney_buffer_bytes(get())), jitney_buffer_size(get())};
  }
};

/// Refers to a module, which its session owns.
class Module {
public:
  explicit Module(jitney_module *handle) : handle_(handle) {}
  jitney_module *get() const { return handle_; }

  /// `T` is the type of a function or variable in this process.
  template <class T> T *lookup(const std::string &name) const {
    return reinterpret_cast<T *>(detail::output<uint64_t>(jitney_module_lookup, handle_, name.c_str()));
  }

  void remove() {
    check(jitney_module_remove(handle_));
    handle_ = nullptr;
  }

private:
  jitney_module *handle_;
};

/// Refers to a library, which its session owns.
class Library {
public:
  explicit Library(jitney_library *handle) : handle_(handle) {}
  jitney_library *get() const { return handle_; }

  Module add(std::string_view bytes, const jitney_module_options *options = nullptr) const {
    return Module(detail::output<jitney_module *>(jitney_library_add, handle_, bytes.data(), bytes.size(), options));
  }

  Module add_file(const std::string &path, const jitney_module_options *options = nullptr) const {
    return Module(detail::output<jitney_module *>(jitney_library_add_file, handle_, path.c_str(), options));
  }

  template <class T> Module define(const std::string &name, T *pointer) const {
    auto address = reinterpret_cast<uint64_t>(pointer);
    return Module(detail::output<jitney_module *>(jitney_library_define, handle_, name.c_str(), address));
  }

  /// `T` is the type of a function or variable in this process.
  template <class T> T *lookup(const std::string &name) const {
    return reinterpret_cast<T *>(detail::output<uint64_t>(jitney_library_lookup, handle_, name.c_str()));
  }

private:
  jitney_library *handle_;
};

/// Owns a session.
class Session : public Owned<jitney_session, jitney_session_free> {
public:
  explicit Session(const jitney_session_options *options = nullptr)
      : unique_ptr(detail::output<jitney_session *>(jitney_session_new, options)) {}

  Library main_library() const { return Library(jitney_session_main_library(get())); }

  Library create_library(const std::string &name) const {
    return Library(detail::output<jitney_library *>(jitney_session_create_library, get(), name.c_str()));
  }

  Buffer compile(std::string_view ir, const jitney_module_options *options = nullptr) const {
    return Buffer(detail::output<jitney_buffer *>(jitney_session_compile, get(), ir.data(), ir.size(), options));
  }
};

/// Owns an engine.
class Engine : public Owned<jitney_engine, jitney_engine_free> {
public:
  Engine(std::string_view bytes, const std::string &entry, const jitney_engine_options *options = nullptr)
      : unique_ptr(
            detail::output<jitney_engine *>(jitney_engine_new, bytes.data(), bytes.size(), entry.c_str(), options)) {}

  /// Calls the entry point. Each argument has exactly its parameter's type, and a variable for any result comes last.
  template <class... Arguments> void operator()(Arguments &&...arguments) const {
    void *pointers[] = {const_cast<void *>(static_cast<const void *>(std::addressof(arguments)))..., nullptr};
    jitney_engine_entry(get())(pointers);
  }
};

} // namespace jitney

#endif
