interface Document {
  // biome-ignore lint/suspicious/noExplicitAny: only the page's HTML knows which kind of element an id names.
  getElementById(id: string): any
}
