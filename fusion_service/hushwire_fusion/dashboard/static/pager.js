// Previous and Next under a table whose rows the service pages.

import { count } from "./format.js";
import { $, refresh, write } from "./page.js";

/** The page has `id` for the rows, `id-none` for when there are none, and `id-pager` for the buttons. */
export class Pager {
  #cursors = [""];
  #next = null;

  constructor(id, pageRows) {
    Object.assign(this, { id, pageRows });
    [this.previous, this.note, this.following] = $(`${id}-pager`).children;
    this.following.onclick = () => this.#next && this.#turnTo([...this.#cursors, this.#next]);
    this.previous.onclick = () => this.#cursors.length > 1 && this.#turnTo(this.#cursors.slice(0, -1));
  }

  get query() {
    return { after: this.#cursors.at(-1), limit: this.pageRows };
  }

  rewind() {
    this.#cursors = [""];
  }

  restart() {
    this.#turnTo([""]);
  }

  draw(rows, next) {
    const before = (this.#cursors.length - 1) * this.pageRows;
    this.#next = next;
    write(this.note, rows ? `${count(before + 1)} to ${count(before + rows)}` : "");
    $(`${this.id}-none`).hidden = rows > 0;
    $(`${this.id}-pager`).hidden = !before && !next;
    this.previous.disabled = !before;
    this.following.disabled = !next;
  }

  #turnTo(cursors) {
    [this.#cursors, this.#next] = [cursors, null];
    $(this.id).closest(".scroll").scrollTop = 0;
    refresh();
  }
}
