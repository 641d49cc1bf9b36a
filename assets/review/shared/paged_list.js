// A list that holds only the pages that the user has scrolled to.
import { createButton, createElement, setChildren } from "./dom.js";

export const PAGE_SIZE = 60;

export class PagedList {
  #itemCount = 0;
  #requestCount = 0;

  /** `fetchPage(offset, limit)` resolves to `{ items, count }`, where `count` is the size of the whole list. */
  constructor({ selector, fetchPage, renderItem, renderEmpty = () => null, pageSize = PAGE_SIZE }) {
    Object.assign(this, { fetchPage, renderItem, renderEmpty, pageSize });
    this.list = createElement(selector);
    this.moreButton = createButton("Show more", () => this.#loadItems(this.#itemCount, pageSize), { selector: "button.more", hidden: true });
    this.element = createElement("div", this.list, this.moreButton);
    new IntersectionObserver((entries) => entries.at(-1).isIntersecting && this.moreButton.click()).observe(this.moreButton);
  }

  /** Show the first page. */
  reset() {
    return this.#loadItems(0, this.pageSize);
  }

  /** Load as many items again as are shown, so that the scroll position stays. */
  refresh() {
    return this.#loadItems(0, Math.max(this.pageSize, this.#itemCount));
  }

  async #loadItems(offset, limit) {
    const requestIndex = ++this.#requestCount;
    this.moreButton.hidden ||= !offset;
    const { items, count } = await this.fetchPage(offset, limit);
    if (requestIndex !== this.#requestCount) return;
    const elements = items.map((item) => this.renderItem(item));
    if (offset) this.list.append(...elements);
    else setChildren(this.list, count ? elements : this.renderEmpty());
    this.#itemCount = offset + items.length;
    this.moreButton.hidden = this.#itemCount >= count;
  }
}

/** Return a `fetchPage` for the array that `getItems` returns. */
export const paginateArray = (getItems) => (offset, limit) => ({ items: getItems().slice(offset, offset + limit), count: getItems().length });
